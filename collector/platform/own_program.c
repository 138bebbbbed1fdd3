#include "collector/platform/own_program.h"

#include <signal.h>
#include <spawn.h>

int own_program_start(const struct own_program *program, pid_t *pid)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t all;
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &all);
	short session = program->own_session ? POSIX_SPAWN_SETSID : 0;
	posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | session));
	char *arguments[] = { (char *)program->name, (char *)program->argument, NULL };
	bool has_output = program->output_fd >= 0;
	int code = posix_spawn_file_actions_adddup2(&files, program->input_fd, STDIN_FILENO);
	if (!code && has_output)
		code = posix_spawn_file_actions_adddup2(&files, program->output_fd, STDOUT_FILENO);
	if (!code && program->error_fd)
		code = posix_spawn_file_actions_adddup2(&files, program->error_fd, STDERR_FILENO);
	int first_closed = program->error_fd ? STDERR_FILENO + 1 : STDOUT_FILENO + has_output;
	code = code ?: posix_spawn_file_actions_addclosefrom_np(&files, first_closed);
	code = code ?: posix_spawn(pid, "/proc/self/exe", &files, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return code;
}
