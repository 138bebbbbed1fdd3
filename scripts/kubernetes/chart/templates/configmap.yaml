apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "braid.metadata" . | nindent 2 }}
data:
  agent.yaml: |
    {{- include "braid.config" . | nindent 4 }}
