// Has requests carried out by processes of our own, and gives up on one that does not answer.
// A thread would not do: one whose request a FUSE server has taken cannot be killed, and its
// process then cannot exit. Any thread.
#pragma once

#include "collector/platform/files/request.h"

#define FILE_PROXY_ARGUMENT "--file-proxy"

// For the main function of a program that calls file_proxy_serve when it is given that argument.
// Until then, and where no process can be started, requests run on the caller's own thread.
void file_proxies_allow(void);
void file_proxy_serve(void);
// Starts a few now, so that no thread has to wait for that later.
void file_proxies_prepare(void);
// Keeps enough for so many threads that ask all the time, and for the same places.
void file_proxies_expect(unsigned threads);
// This process's CPU time together with theirs, which its clock does not count.
uint64_t cpu_ns_with_file_proxies(void);

// Fails with ETIMEDOUT if the request blocks for too long, and then at once for the same place,
// until that has answered. Time in which a proxy only waits for a CPU does not count.
struct file_reply file_proxy_run(struct file_request *request, int fd, void *data);

// How long the calling thread may be held up at a stretch; half a second unless set. The allowance
// refills at a tenth of real time, so slow places take at most a tenth of the thread's time.
void file_proxy_set_patience(uint64_t patience_ns);
// How often the calling thread was given ETIMEDOUT. Whatever it worked out while this grew may be
// incomplete, and must not be remembered.
uint64_t file_proxy_timeouts(void);
