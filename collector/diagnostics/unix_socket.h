// Unix stream sockets, non-blocking and close-on-exec. These return -1 with errno set.
#pragma once

#include <sys/socket.h>

// Connects to the socket behind an O_PATH descriptor, so that its path may be of any length and
// in any root. Fails with EAGAIN while its backlog is full.
int unix_connect(int path_fd);
// Listens at a path where nothing is yet. Every user may connect.
int unix_listen(const char *path);
// The pid is 0 for a peer outside our PID namespace.
int unix_peer(int fd, struct ucred *peer);
