# Copy this to /etc/braid/agent.yaml, then: systemctl enable --now braid-agent
targets: {all: true}
# With `token_file: /etc/braid/token`, all routes are served; without, /healthz and /metrics.
http: {address: "127.0.0.1:52323"}
flight_recorder: {window: 2m, max_size: 32MiB}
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
