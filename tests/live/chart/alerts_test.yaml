# For `promtool test rules`. Each alert has series that must fire it, and some that must not.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="braid/braid", node="a"}', values: 0x30}
      - {series: 'up{job="braid/braid", node="b"}', values: 0x5 1x25}
      - {series: 'up{job="shop/cart", node="c"}', values: 0x30}
    alert_rule_test:
      - alertname: BraidAgentDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: braid/braid, node: a, severity: warning}
            exp_annotations: {summary: The braid agent on a does not answer.}
  - interval: 1m
    input_series:
      - {series: 'braid_problem{job="braid/braid", node="a", problem="cannot_save"}', values: 1x30}
      - {series: 'braid_problem{job="braid/braid", node="a", problem="stalled"}', values: 0x18 1x12}
      - {series: 'braid_problem{job="braid/braid", node="b", problem="config_refused"}', values: 1x30}
      - {series: 'braid_problem{job="braid/braid", instance="c:1", problem="restart_needed"}', values: 1x30}
      - {series: 'braid_problem{job="braid/braid", node="d", problem="no_kernel_events"}', values: 0x30}
    alert_rule_test:
      - alertname: BraidAgentUnhealthy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, node: a, problem: cannot_save, severity: warning}
            exp_annotations: {summary: "The braid agent on a cannot record or save: cannot_save."}
      - alertname: BraidConfigRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, node: b, problem: config_refused, severity: warning}
            exp_annotations:
              summary: The braid agent on b has refused its configuration, and would not start with it.
      - alertname: BraidAgentDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, instance: "c:1", problem: restart_needed, severity: info}
            exp_annotations: {summary: "The braid agent on c:1 is degraded: restart_needed."}
  - interval: 1m
    input_series:
      - {series: 'braid_upload_failures_total{job="braid/braid", node="a"}', values: 0+1x30}
      - {series: 'braid_upload_failures_total{job="braid/braid", node="b"}', values: 0+1x5 5x25}
      - {series: 'braid_lost_events_total{job="braid/braid", node="a", reason="late"}', values: 0+9x30}
      - {series: 'braid_lost_events_total{job="braid/braid", node="b", reason="suppressed"}', values: 0+9x30}
    alert_rule_test:
      - alertname: BraidUploadsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, node: a, severity: warning}
            exp_annotations: {summary: The braid agent on a cannot upload its files.}
      - alertname: BraidLosingEvents
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, node: a, reason: late, severity: info}
            exp_annotations: {summary: "The braid agent on a keeps losing events: late."}
  - interval: 1m
    input_series:
      - series: braid_gc_pause_seconds_sum{job="braid/braid", namespace="shop", pod="cart", process="Cart"}
        values: 0+12x30
      - series: braid_gc_pause_seconds_sum{job="braid/braid", namespace="shop", pod="till", process="Till"}
        values: 0+3x30
      - series: braid_gc_pause_cause_seconds_total{job="braid/braid", namespace="shop", pod="cart", process="Cart", cause="throttled"}
        values: 0+3x30
      - series: braid_gc_pause_cause_seconds_total{job="braid/braid", namespace="shop", pod="cart", process="Cart", cause="run_queue"}
        values: 0+1x30
      - series: braid_gc_pause_cause_seconds_total{job="braid/braid", namespace="shop", pod="cart", process="Cart", cause="gc_work"}
        values: 0+8x30
    alert_rule_test:
      - alertname: DotnetGcPaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, namespace: shop, pod: cart, process: Cart, severity: warning}
            exp_annotations: {summary: Cart in shop/cart is paused for GC 20% of the time.}
      - alertname: DotnetGcStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid/braid, namespace: shop, pod: cart, process: Cart, cause: throttled, severity: warning}
            exp_annotations:
              summary: "Cart in shop/cart is paused 5% of the time while its GC lacks a CPU: throttled."
