# Several workers in one consumer group, on a PostgreSQL of yours. Create the Secret spangate-database too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: spangate
resources: [../base, disruption.yaml]
patches:
  - path: workers.yaml
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: spangate-data}
