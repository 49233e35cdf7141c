apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [collector.yaml]
configMapGenerator:
  - name: spangate-collector
    files: [config.yaml]
