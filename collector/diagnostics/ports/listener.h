// A diagnostic port: the socket to which runtimes started with DOTNET_DiagnosticPorts connect.
// A runtime keeps one idle connection there, and makes the next as soon as that one is used.
// The listener has a thread of its own.
#pragma once

#include "collector/diagnostics/ipc.h"

struct listener;

struct port_peer {
	uint32_t pid, uid; // The pid is 0 outside our PID namespace.
	uint8_t cookie[IPC_COOKIE_SIZE];
};

struct listener_options {
	// Called once for each new runtime, on the listener's thread, so it must be quick. Who
	// returns true has retained the endpoint, and must resume the runtime. NULL takes none.
	bool (*offer)(void *context, struct ipc_endpoint *endpoint, const struct port_peer *peer);
	void *context;
	// Runtimes are not offered while this many are held; 0 for no limit.
	uint32_t max_runtimes;
	bool keep_suspended; // Else the listener resumes those that nobody takes.
	bool quiet; // No warnings.
};

// Replaces a stale socket, but neither a live one nor any other file.
struct error *listener_create(const char *path, const struct listener_options *options,
			      struct listener **out);
// On a copy of a non-blocking socket that already listens.
struct error *listener_create_on(int socket_fd, const struct listener_options *options,
				 struct listener **out);
// Removes the socket that it made. Endpoints that are still held fail from then on. Accepts NULL.
void listener_destroy(struct listener *listener);
