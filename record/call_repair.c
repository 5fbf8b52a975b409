#include "record/call_repair.h"

#include "record/procfs.h"
#include "record/stopped_call.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reading these uses nothing up. They look for a signal after each page. */
static bool reads_endless_device(pid_t tid, const struct stopped_call *call)
{
	if (call->result % getpagesize())
		return false;
	if (call->number != SYS_read && call->number != SYS_pread64)
		return call->number == SYS_getrandom;
	char name[CALL_FILE_BYTES];
	struct span path = stopped_call_file(tid, call, name);
	return span_is(path, "/dev/zero") || span_is(path, "/dev/urandom") ||
	       span_is(path, "/dev/random");
}

static bool is_blocking_write(pid_t tid, const struct stopped_call *call)
{
	if (call->number != SYS_write &&
	    (call->number != SYS_sendto || call->arguments[3] & MSG_DONTWAIT))
		return false;
	struct buffer text = {0};
	procfs_read(&text, "/proc/%d/fdinfo/%d", tid, (int)call->arguments[0]);
	buffer_string(&text);
	struct span flags = procfs_field(buffer_span(&text), "flags");
	bool blocks = flags.len && !(strtol(flags.ptr, NULL, 8) & O_NONBLOCK);
	buffer_release(&text);
	return blocks;
}

enum call_fate call_repair(pid_t tid)
{
	struct stopped_call call;
	if (!stopped_call_read(tid, &call))
		return CALL_NONE;
	if (call.number == NUMBER_UNKNOWN)
		return CALL_UNHARMED;

	/* epoll_wait(), sigtimedwait(), semop() and calls on a socket with a timeout fail even if
	 * no handler runs. The thread was running just now, so the timeout that starts afresh had
	 * hardly begun. */
	if (call.result == -EINTR)
		stopped_call_restart(tid, &call, RESTART_UNLESS_HANDLED);

	uint64_t wanted = call.arguments[call.number == SYS_getrandom ? 1 : 2];
	if (call.is_foreign || call.result <= 0 || (uint64_t)call.result >= wanted)
		return CALL_UNHARMED;
	if (reads_endless_device(tid, &call)) {
		stopped_call_restart(tid, &call, RESTART_ALWAYS);
		return CALL_REDONE;
	}
	return is_blocking_write(tid, &call) ? CALL_CUT_SHORT : CALL_UNHARMED;
}
