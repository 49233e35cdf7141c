# Flagger's hooks name no version. Copying it from the Deployment keeps them from asking about the last one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, canary.yaml]
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.metadata.labels.version}
    targets:
      - select: {kind: Canary}
        fieldPaths: [spec.analysis.webhooks.*.metadata.candidate]
  - source: {kind: Deployment, fieldPath: metadata.annotations.previous-version}
    targets:
      - select: {kind: Canary}
        fieldPaths: [spec.analysis.webhooks.*.metadata.baseline]
