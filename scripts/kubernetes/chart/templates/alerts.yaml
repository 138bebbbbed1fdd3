{{- if .Values.alerts.enabled }}
{{- /* With a PodMonitor the job is known. Without one, any agent's series count. */}}
{{- $job := ternary (printf "job=\"%s/%s\"" .Release.Namespace (include "braid.name" .)) "job!=\"\"" .Values.podMonitor.enabled }}
{{- $text := .Files.Get "alerts.yaml" | replace "$JOB" $job }}
{{- $text = $text | replace "$PAUSED" (toString .Values.alerts.gcPausedShare) | replace "$STARVED" (toString .Values.alerts.gcStarvedShare) }}
{{- $rules := list }}
{{- $unknown := .Values.alerts.disabled }}
{{- range fromYamlArray $text }}
  {{- $unknown = without $unknown .alert }}
  {{- if not (or (has .alert $.Values.alerts.disabled) (and (eq .alert "BraidAgentDown") (not $.Values.podMonitor.enabled))) }}
    {{- $rules = append $rules . }}
  {{- end }}
{{- end }}
{{- with $unknown }}
  {{- fail (printf "alerts.disabled: there is no alert %s" (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "braid.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "braid.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: braid
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
