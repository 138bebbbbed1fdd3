# The node agent, as chart/ installs it by default; a test keeps the two the same.
# docs/kubernetes.md explains each privilege. Set the image, then:
#   kubectl apply -f braid.yaml
#   kubectl -n braid create secret generic braid-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: Namespace
metadata:
  name: braid
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: braid, namespace: braid}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: braid}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: braid}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: braid}
subjects:
  - {kind: ServiceAccount, name: braid, namespace: braid}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: braid, namespace: braid}
data:
  agent.yaml: |
    targets: {all: true}
    kubernetes: {}
    # The pod's own addresses, IPv4 or IPv6, for the kubelet's probe and for Prometheus.
    http: {address: "[::]:52323", token_file: /etc/braid/secret/token}
    flight_recorder: {window: 2m, max_size: 32MiB, session: stream}
    output: {directory: /var/lib/braid, max_size: 2GiB, compress: true}
    rules:
      - name: long-pause
        when: {gc_pause: {longer_than: 100ms}}
        do: [{snapshot: {after: 2s}}]
        limit: {count: 5, per: 1h}
      - name: killed
        when:
          process_exit: {oom_killed: true, signal: [SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE]}
        do: [snapshot]
        limit: {count: 5, per: 1h}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: braid, namespace: braid}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: braid}
  template:
    metadata:
      labels: {app.kubernetes.io/name: braid}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "52323"
    spec:
      serviceAccountName: braid
      hostPID: true
      nodeSelector: {kubernetes.io/os: linux}
      # For an image of one architecture, name only that.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: localhost/braid:0.1.0
          args: [agent, --config, /etc/braid/config/agent.yaml]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 52323}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
          # No CPU limit: a throttled agent falls behind, and loses events.
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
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
                # Debian and Ubuntu refuse perf without it, unless kernel.perf_event_paranoid
                # is 2 or less.
                - SYS_ADMIN
          volumeMounts:
            - {name: config, mountPath: /etc/braid/config, readOnly: true}
            - {name: secret, mountPath: /etc/braid/secret, readOnly: true}
            - {name: output, mountPath: /var/lib/braid}
            - {name: spill, mountPath: /var/tmp}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - {name: config, configMap: {name: braid}}
        - {name: secret, secret: {secretName: braid-token, defaultMode: 0400}}
        - {name: output, hostPath: {path: /var/lib/braid, type: DirectoryOrCreate}}
        - {name: spill, emptyDir: {}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
