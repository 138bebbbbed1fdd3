{{- define "braid.name" -}}
{{ contains "braid" .Release.Name | ternary .Release.Name (printf "%s-braid" .Release.Name) | trunc 57 | trimSuffix "-" }}
{{- end }}

{{- define "braid.selector" -}}
app.kubernetes.io/name: {{ include "braid.name" . }}
{{- end }}

{{- define "braid.labels" -}}
{{ include "braid.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "braid.metadata" -}}
name: {{ include "braid.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "braid.labels" . | nindent 2 }}
{{- end }}

{{/* agent.yaml: `config`, and what has to agree with the pod. */}}
{{- define "braid.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $http := $config.http | default dict }}
{{- $output := $config.output | default dict }}
{{- range $key, $value := dict "address" "port" "token_file" "tokenSecret" "tls" "tlsSecret" }}
  {{- if hasKey $http $key }}
    {{- fail (printf "config.http.%s is the chart's to set: use the value %s" $key $value) }}
  {{- end }}
{{- end }}
{{- if hasKey $output "directory" }}
  {{- fail "config.output.directory is the chart's to set: use the value hostDirectory" }}
{{- end }}
{{- $_ := set $http "address" (printf "[::]:%d" (int .Values.port)) }}
{{- $_ = set $http "token_file" "/etc/braid/secret/token" }}
{{- if .Values.tlsSecret }}
  {{- $_ = set $http "tls" (dict "certificate_file" "/etc/braid/tls/tls.crt" "key_file" "/etc/braid/tls/tls.key") }}
{{- end }}
{{- $_ = set $config "http" $http }}
{{- $_ = set $config "output" (set $output "directory" "/var/lib/braid") }}
{{- $_ = set $config "targets" ($config.targets | default (dict "all" true)) }}
{{- toYaml $config }}
{{- end }}

{{/* Changes, and so replaces the pods, only with the keys that a running agent cannot take. */}}
{{- define "braid.fixedKeysChecksum" -}}
{{- $config := include "braid.config" . | fromYaml }}
{{- $recorder := omit ($config.flight_recorder | default dict) "window" "max_size" }}
{{- $kubernetes := omit ($config.kubernetes | default dict) "events" }}
{{- $unbounded := has (toString $config.budget | lower) (list "off" "false") }}
{{- list (pick $config "targets" "diagnostic_port" "http") $unbounded $recorder $kubernetes | toJson | sha256sum }}
{{- end }}
