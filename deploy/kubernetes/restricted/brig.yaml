# One daemon. Its sessions, tokens and signing key are its own, so do not add replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: brig
spec:
  serviceName: brig
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: brig}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brig}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300 # runs get 30 s to finish, and then sessions are saved in the volume "home"
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: brig
          image: brig # build deploy/Dockerfile, push it, and name it here
          imagePullPolicy: IfNotPresent
          args: [serve, "--listen=0.0.0.0:7477", --provider=wasm, --min-tier=process]
          ports:
            - {name: http, containerPort: 7477}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi} # brig reads this, and keeps itself and all its sandboxes within it
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          volumeMounts:
            - {name: home, mountPath: /var/lib/brig}
            - {name: run, mountPath: /run}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 25Gi} # one caller's snapshots can take 20 GiB
---
apiVersion: v1
kind: Service
metadata:
  name: brig
spec:
  selector: {app.kubernetes.io/name: brig}
  ports:
    - {name: http, port: 7477, targetPort: http}
