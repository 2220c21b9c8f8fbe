# Privileges: none; the pod meets the "restricted" Pod Security Standard.
# Tier: process, for JavaScript, TypeScript and WASI programs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [brig.yaml]
