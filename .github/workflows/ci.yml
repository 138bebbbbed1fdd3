# Runs the same script as every other CI. It has been linted, but not yet run on a hosted runner.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120 # With an empty cache, it also builds a kernel.
    # The tests are for Debian 12. They load BPF programs, make cgroups, and compare pids with the kernel's.
    container:
      image: debian:12
      options: --privileged --pid=host --cgroupns=host
    steps:
      - name: Install what the actions need
        run: |
          apt-get -qq update
          apt-get -qq install --yes bzip2 ca-certificates git zstd
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: /var/cache/braid-dev
          key: braid-${{ hashFiles('scripts/**', 'tests/workloads/**') }}
          restore-keys: braid-
      - run: .ci/run
