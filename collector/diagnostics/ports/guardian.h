// The process that keeps a launched command's runtimes from waiting for a collector that is gone.
#pragma once

#include "collector/diagnostics/ports/launch_port.h"

// The whole life of a forked process. It sleeps until the pipe of noted pids ends, and then resumes
// every runtime that connects. It returns when nobody holds the other end of `heirs_fd` and the
// noted processes and their descendants have exited, since daemons escape either test alone.
void guardian_run(const struct launch_port *port, int notes_fd, int heirs_fd);
