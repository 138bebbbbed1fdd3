"""Command prefixes that run a program as another user, in namespaces or on chosen CPUs.

Pass them as `wrap=`. They add up, outermost first: `cgroup.wrap + container() + as_user()`.
"""

NOBODY = 65534
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-all"]


def as_user(uid: int = NOBODY) -> list[str]:
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def on_cpus(cpus: int | str) -> list[str]:
    return ["taskset", "--cpu-list", str(cpus)]


def after(script: str) -> list[str]:
    """Runs shell commands first, in the same process."""
    return ["sh", "-ec", f'{script}; exec "$@"', "sh"]


def namespaces(*, pid=False, mount=False, user=False, net=False, time_offset=None) -> list[str]:
    """A PID namespace comes with its own /proc. `time_offset` is in seconds."""
    prefix = ["unshare"]
    if user:
        prefix += ["--user", "--map-root-user"]
    if mount:
        prefix += ["--mount"]
    if net:
        prefix += ["--net"]
    if pid:
        prefix += ["--pid", "--mount-proc"]
    if time_offset is not None:
        prefix += ["--time", f"--monotonic={time_offset}", f"--boottime={time_offset}"]
    if pid or time_offset is not None:
        prefix += ["--fork", "--kill-child"]
    return prefix


def container(**more_namespaces) -> list[str]:
    """The program is pid 1 and has an empty /tmp of its own, as in a pod."""
    private_tmp = after("cd /; mount -t tmpfs tmpfs /tmp; unset TMPDIR")
    return namespaces(pid=True, mount=True, **more_namespaces) + private_tmp


def with_tracefs() -> list[str]:
    """Mounts tracefs for this program alone."""
    mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing"
    return namespaces(mount=True) + after(mount)
