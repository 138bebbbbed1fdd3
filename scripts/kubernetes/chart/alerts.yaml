# Not a template, since Prometheus has the same braces as Helm. templates/alerts.yaml fills in the
# words that begin with a dollar and are in capitals.
- alert: BraidAgentDown
  expr: up{$JOB} == 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The braid agent on {{ or $labels.node $labels.instance }} does not answer.
- alert: BraidAgentUnhealthy
  expr: braid_problem{$JOB, problem=~"stalled|cannot_save|cgroup_missing"} == 1
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: "The braid agent on {{ or $labels.node $labels.instance }} cannot record or save: {{ $labels.problem }}."
- alert: BraidConfigRefused
  expr: braid_problem{$JOB, problem="config_refused"} == 1
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The braid agent on {{ or $labels.node $labels.instance }} has refused its configuration, and would not start with it.
- alert: BraidAgentDegraded
  expr: braid_problem{$JOB, problem!~"stalled|cannot_save|cgroup_missing|config_refused"} == 1
  for: 15m
  labels: {severity: info}
  annotations:
    summary: "The braid agent on {{ or $labels.node $labels.instance }} is degraded: {{ $labels.problem }}."
- alert: BraidUploadsFailing
  expr: increase(braid_upload_failures_total{$JOB}[5m]) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The braid agent on {{ or $labels.node $labels.instance }} cannot upload its files.
- alert: BraidLosingEvents
  expr: rate(braid_lost_events_total{$JOB, reason=~"buffer_full|late|memory"}[5m]) > 0
  for: 15m
  labels: {severity: info}
  annotations:
    summary: "The braid agent on {{ or $labels.node $labels.instance }} keeps losing events: {{ $labels.reason }}."
- alert: DotnetGcPaused
  expr: rate(braid_gc_pause_seconds_sum{$JOB}[5m]) > $PAUSED
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.process }} in {{ $labels.namespace }}/{{ $labels.pod }} is paused for GC {{ $value | humanizePercentage }} of the time."
- alert: DotnetGcStarved
  expr: rate(braid_gc_pause_cause_seconds_total{$JOB, cause=~"throttled|run_queue"}[5m]) > $STARVED
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.process }} in {{ $labels.namespace }}/{{ $labels.pod }} is paused {{ $value | humanizePercentage }} of the time while its GC lacks a CPU: {{ $labels.cause }}."
