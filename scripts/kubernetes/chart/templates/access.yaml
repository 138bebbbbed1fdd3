apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "braid.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "braid.name" . }}
  labels: {{- include "braid.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- $events := get (.Values.config.kubernetes | default dict) "events" | toString | lower }}
  {{- if not (has $events (list "false" "no" "off")) }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "braid.name" . }}
  labels: {{- include "braid.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "braid.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "braid.name" . }}, namespace: {{ .Release.Namespace | quote }}}
