// The process that carries out requests, one at a time, and the messages to and from it.
// Only for proxy.c.
#pragma once

#include "collector/platform/files/request.h"

#define FILE_PROXY_NAME "braid-files"

enum file_note_kind {
	NOTE_READY,
	NOTE_PLACE, // The request has reached another place.
	NOTE_REPLY,
};

struct file_note {
	enum file_note_kind kind;
	uint64_t place;
	struct file_reply reply;
	uint64_t cpu_ns; // What the proxy has used since its last reply.
};

// Returns an error code, or 0. The process ends when its socket is closed.
int file_proxy_spawn(pid_t *pid, int *socket_fd);

// These do not wait, and leave the cause of a failure in errno.
bool file_request_send(int socket_fd, const struct file_request *request, int fd);
// The descriptor in the reply is the caller's to close. Data beyond `size` is dropped.
bool file_note_receive(int socket_fd, struct file_note *note, void *data, size_t size);
