// What this host allows, found by trying. Each returns NULL if the thing works.
#pragma once

#include "nettrace/base/error.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct error *probe_perf(void); // Events of a whole CPU, the kernel's part included.
struct error *probe_bpf(void);
struct error *probe_btf(void);
struct error *probe_tracefs(void);
struct error *probe_user_events(void);
struct error *probe_io_uring(void);
struct error *probe_kernel_symbols(void);
struct error *probe_mapped_files(void); // Opening a file through /proc/PID/map_files.

#define MAPPED_FILES_REMEDY "run as root, with CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN"
// How to get perf or BPF, given the error of the attempt.
const char *perf_remedy(const struct error *err);
const char *bpf_remedy(const struct error *err);
