# What an argo-abort trigger needs. Apply it in the Rollout's namespace, and set the subject to the
# service account that spangate runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spangate-abort
rules:
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    resourceNames: [payments-agent]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [rollouts/status]
    resourceNames: [payments-agent]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spangate-abort
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spangate-abort
subjects:
  - kind: ServiceAccount
    name: spangate
    namespace: spangate
