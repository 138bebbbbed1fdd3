# shellcheck shell=bash
# Sets the array `limited` to a command prefix that allows a fifth of a CPU, or fails. Needs root.
# The weight is high, so that on a busy machine it is still the quota that holds the command back.
limit_cpu() {
	if [[ -d /run/systemd/system ]]; then
		limited=(systemd-run --quiet --scope --property CPUQuota=20% --property CPUWeight=10000)
		return
	fi
	local v1 v2
	v1=$(findmnt --noheadings --first-only --types cgroup --options cpu --output TARGET) &&
		v1+=$(sed -En 's/^[0-9]+:([^:]*,)?cpu(,[^:]*)?://p' /proc/self/cgroup)
	v2=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) &&
		v2+=$(sed -n 's/^0:://p' /proc/self/cgroup)
	[[ -n $v1 ]] || grep -qsw cpu "$v2/cgroup.subtree_control" || return
	local parent=${v1:-$v2}
	limited_group=${parent%/}/braid-demo-$$
	mkdir "$limited_group" || return
	trap 'rmdir "$limited_group"' EXIT
	if [[ -n $v1 ]]; then
		echo 20000 >"$limited_group/cpu.cfs_quota_us" || return
		echo 262144 >"$limited_group/cpu.shares" || return
	else
		echo "20000 100000" >"$limited_group/cpu.max" || return
		echo 10000 >"$limited_group/cpu.weight" || return
	fi
	# shellcheck disable=SC2016,SC2034 # The inner shell expands these; the caller uses `limited`.
	limited=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$limited_group")
}
