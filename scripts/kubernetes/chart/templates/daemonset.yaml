{{- $name := include "braid.name" . }}
{{- $probe := dict "path" "/livez" "port" "http" }}
{{- $annotations := dict "braid/fixed-keys" (include "braid.fixedKeysChecksum" .) }}
{{- if .Values.tlsSecret }}
  {{- $_ := set $probe "scheme" "HTTPS" }}
{{- end }}
{{- if not .Values.podMonitor.enabled }}
  {{- $_ := set $annotations "prometheus.io/scrape" "true" }}
  {{- $_ = set $annotations "prometheus.io/port" (int .Values.port | toString) }}
  {{- if .Values.tlsSecret }}
    {{- $_ = set $annotations "prometheus.io/scheme" "https" }}
  {{- end }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "braid.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "braid.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "braid.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      hostPID: true
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- if get $.Values $key }}
      {{- pick $.Values $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [agent, --config, /etc/braid/config/agent.yaml]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          startupProbe:
            httpGet: {{ toJson $probe }}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {{ toJson $probe }}
            timeoutSeconds: 10
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profiles keep a container from looking into any other.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_OVERRIDE
                - SYSLOG
                - CHOWN
                - CHECKPOINT_RESTORE
                - SYS_NICE
                - IPC_LOCK
                {{- if .Values.sysAdmin }}
                - SYS_ADMIN
                {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/braid/config, readOnly: true}
            - {name: secret, mountPath: /etc/braid/secret, readOnly: true}
            - {name: output, mountPath: /var/lib/braid}
            - {name: spill, mountPath: /var/tmp}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/braid/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - name: secret
          secret:
            secretName: {{ .Values.tokenSecret | default (printf "%s-token" $name) | quote }}
            defaultMode: 0400
        - {name: output, hostPath: {path: {{ quote .Values.hostDirectory }}, type: DirectoryOrCreate}}
        - {name: spill, emptyDir: {}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0400}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
