# Every value but tokenSecret, away from its default.
image: {repository: localhost/other, tag: "2", pullPolicy: Never}
imagePullSecrets: [{name: pull}]
config:
  targets: {pods: {namespace: shop}}
  kubernetes: {events: false}
  http: {max_connections: 64}
  flight_recorder: {max_size: 67108864}
  requests: {}
  rules: [{name: started, when: process_start, do: [snapshot]}]
port: 9443
tlsSecret: certificate
hostDirectory: /data/braid
sysAdmin: false
podMonitor:
  enabled: true
  labels: {release: prometheus}
  interval: 15s
  tlsConfig: {serverName: braid, ca: {secret: {name: certificate, key: ca.crt}}}
alerts:
  enabled: true
  labels: {release: prometheus}
  disabled: [BraidLosingEvents]
  gcPausedShare: 0.25
  gcStarvedShare: 0.05
serviceAccount: {annotations: {eks.amazonaws.com/role-arn: role}}
resources: {limits: {memory: 1Gi}}
nodeSelector: {pool: dotnet}
tolerations: [{key: dotnet, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: virtual, operator: DoesNotExist}]}]
priorityClassName: system-node-critical
podAnnotations: {team: runtime}
podLabels: {tier: node}
env: [{name: BRAID_DEBUG, value: "1"}]
envFrom: [{secretRef: {name: keys}}]
volumes: [{name: keys, secret: {secretName: keys}}]
volumeMounts: [{name: keys, mountPath: /etc/braid/keys}]
