// The process that keeps a launched command's runtimes from waiting for a collector that is gone.
#pragma once

#include "collector/diagnostics/ports/launch_port.h"

// Call it before any thread is started and before the command is forked. The command must inherit
// the descriptors that are not close-on-exec: by one of them the guardian knows when to leave.
struct error *guardian_start(struct launch_port *port);
// Tells it of a process that may have inherited the port. Any thread; never blocks.
void guardian_note_process(struct launch_port *port, uint32_t pid);
