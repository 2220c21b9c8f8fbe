# Privileges: all; the pod is root on its node, and its namespace must allow the "privileged" Pod Security Standard.
# Tier: container, with cgroups and a uid for each sandbox. Give it nodes of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../restricted]
patches:
  - target: {kind: StatefulSet, name: brig}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [serve, "--listen=0.0.0.0:7477", --provider=native, --min-tier=container]
      - op: replace
        path: /spec/template/spec/containers/0/securityContext
        value: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
      - op: remove
        path: /spec/template/spec/securityContext
