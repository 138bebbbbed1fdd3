#include "collector/platform/files/proxy_process.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "collector/base/clock.h"
#include "collector/platform/files/proxy.h"
#include "collector/platform/own_program.h"

#define SOCKET_FD STDIN_FILENO
#define NICENESS (-5) // The same as the unwinding thread, which waits for our replies.

union control {
	char bytes[CMSG_SPACE(sizeof(int))];
	struct cmsghdr aligned;
};

static bool send_parts(int socket_fd, struct iovec *parts, size_t count, int fd)
{
	union control control = { 0 };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
	if (fd >= 0) {
		message.msg_control = control.bytes;
		message.msg_controllen = sizeof(control.bytes);
		control.aligned.cmsg_len = CMSG_LEN(sizeof(fd));
		control.aligned.cmsg_level = SOL_SOCKET;
		control.aligned.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) >= 0;
}

static bool receive_parts(int socket_fd, struct iovec *parts, size_t count, int flags, int *fd)
{
	union control control;
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = count,
				  .msg_control = control.bytes,
				  .msg_controllen = sizeof(control.bytes) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, flags | MSG_CMSG_CLOEXEC));
	*fd = -1;
	if (size == 0)
		errno = EPIPE;
	if (size > 0 && CMSG_FIRSTHDR(&message))
		memcpy(fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(*fd));
	return size > 0;
}

bool file_request_send(int socket_fd, const struct file_request *request, int fd)
{
	size_t size = offsetof(struct file_request, path) + strlen(request->path) + 1;
	return send_parts(socket_fd, &(struct iovec){ (void *)request, size }, 1, fd);
}

bool file_note_receive(int socket_fd, struct file_note *note, void *data, size_t size)
{
	int fd;
	struct iovec parts[] = { { note, sizeof(*note) }, { data, size } };
	if (!receive_parts(socket_fd, parts, ARRAY_SIZE(parts), MSG_DONTWAIT, &fd))
		return false;
	if (note->reply.fd >= 0 && fd < 0)
		note->reply.error = EMFILE;
	note->reply.fd = fd;
	return true;
}

static bool send_note(struct file_note note, void *data)
{
	struct iovec parts[] = { { &note, sizeof(note) }, { data, note.reply.size } };
	return send_parts(SOCKET_FD, parts, ARRAY_SIZE(parts), note.reply.fd);
}

static void tell_place(uint64_t place)
{
	send_note((struct file_note){ NOTE_PLACE, place, .reply.fd = -1 }, NULL);
}

void file_proxy_serve(void)
{
	static _Alignas(struct file_entry) uint8_t data[FILE_REPLY_MAX_DATA];
	static struct file_request request;
	uint64_t cpu_ns = 0;
	prctl(PR_SET_NAME, FILE_PROXY_NAME);
	setpriority(PRIO_PROCESS, 0, NICENESS);
	for (bool open = send_note((struct file_note){ NOTE_READY, .reply.fd = -1 }, NULL); open;) {
		scoped_fd int fd = -1;
		if (!receive_parts(SOCKET_FD, &(struct iovec){ &request, sizeof(request) }, 1, 0,
				   &fd))
			break;
		request.size = min_u64(request.size, sizeof(data));
		struct file_reply reply = file_request_run(&request, fd, data, tell_place);
		// Held any longer, it could keep a file system from being unmounted.
		close_fd(&fd);
		uint64_t used_ns = sub_or_zero(clock_process_cpu_ns(0), cpu_ns);
		cpu_ns += used_ns;
		open = send_note(
			(struct file_note){ NOTE_REPLY, .reply = reply, .cpu_ns = used_ns }, data);
		close_fd(&reply.fd);
		explicit_bzero(data, reply.size); // An environment may hold secrets.
	}
}

int file_proxy_spawn(pid_t *pid, int *socket_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return errno;
	scoped_fd int ours = ends[0];
	scoped_fd int theirs = ends[1];
	struct own_program program = { FILE_PROXY_NAME, FILE_PROXY_ARGUMENT, theirs,
				       .output_fd = -1 };
	int code = own_program_start(&program, pid);
	if (!code)
		*socket_fd = take_fd(&ours);
	return code;
}
