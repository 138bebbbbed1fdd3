// without_calls NUMBER[,NUMBER...] COMMAND...: those system calls fail with EPERM, as in a
// container.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "cue.h"

int main(int argc, char **argv)
{
	require(argc > 2, "without_calls");
	for (const char *number; (number = strsep(&argv[1], ","));) {
		struct sock_filter filter[] = {
			BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)strtoul(number, NULL, 10), 0,
				 1),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
			BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		};
		struct sock_fprog program = { sizeof(filter) / sizeof(filter[0]), filter };
		require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "seccomp");
	}
	execvp(argv[2], argv + 2);
	require(false, argv[2]);
}
