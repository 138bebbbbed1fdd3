# docs/kubernetes.md describes these.
image:
  repository: localhost/braid
  tag: "" # The chart's appVersion.
  pullPolicy: ""
imagePullSecrets: []

# The agent's file; docs/agent.md has the keys. `targets` is {all: true} unless given. The chart sets
# http.address, http.token_file, http.tls and output.directory from the values below.
config:
  kubernetes: {}
  flight_recorder: {window: 2m, max_size: 32MiB, session: stream}
  output: {max_size: 2GiB, compress: true}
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

port: 52323
# A Secret of yours with the key `token`. Without one the chart makes a token, and keeps it on upgrades.
tokenSecret: ""
# A Secret of the type kubernetes.io/tls, for HTTPS.
tlsSecret: ""
# Where snapshots go on each node.
hostDirectory: /var/lib/braid
# Debian and Ubuntu refuse perf without CAP_SYS_ADMIN, unless kernel.perf_event_paranoid is 2 or less.
sysAdmin: true

# These two need the Prometheus Operator. `labels` are what your Prometheus selects them by.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  tlsConfig: {} # With tlsSecret.
alerts:
  enabled: false
  labels: {}
  disabled: [] # Names of alerts to leave out.
  gcPausedShare: 0.1
  gcStarvedShare: 0.02

serviceAccount:
  annotations: {}
# No CPU limit: a throttled agent falls behind, and loses events.
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - operator: Exists
# For an image of one architecture, add kubernetes.io/arch to the nodeSelector.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]
priorityClassName: ""
podAnnotations: {}
podLabels: {}
env: []
envFrom: []
volumes: []
volumeMounts: []
