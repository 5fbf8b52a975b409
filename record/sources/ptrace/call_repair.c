#include "record/sources/ptrace/call_repair.h"

#if defined(__x86_64__)

#include "record/process/procfs.h"
#include "record/sources/thread_capture.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

/* The kernel's own results for "start the call again". */
#define RESTART_ALWAYS 513
#define RESTART_UNLESS_HANDLED 514

#define CODE_SEGMENT_32_BIT 0x23
#define CLOSE_32_BIT 6

const bool call_repair_works = true;

static void set_result(pid_t tid, long result)
{
	ptrace(PTRACE_POKEUSER, tid, (void *)offsetof(struct user, regs.rax), (void *)result);
}

/* Reading these uses nothing up. They look for a signal after each page. */
static bool reads_endless_device(pid_t tid, const struct user_regs_struct *call)
{
	if (call->rax % PAGE_SIZE)
		return false;
	if (call->orig_rax != SYS_read && call->orig_rax != SYS_pread64)
		return call->orig_rax == SYS_getrandom;
	char link[64], target[16];
	snprintf(link, sizeof link, "/proc/%d/fd/%d", tid, (int)call->rdi);
	ssize_t length = readlink(link, target, sizeof target);
	struct span path = {target, length > 0 ? (size_t)length : 0};
	return span_is(path, "/dev/zero") || span_is(path, "/dev/urandom") ||
	       span_is(path, "/dev/random");
}

static uint64_t sum_of_pieces(pid_t tid, uint64_t pieces_addr, uint64_t count)
{
	struct iovec pieces[IOV_MAX];
	size_t size = (count < IOV_MAX ? count : IOV_MAX) * sizeof *pieces;
	size = thread_capture_read(tid, pieces_addr, pieces, size);
	uint64_t sum = 0;
	for (size_t i = 0; i < size / sizeof *pieces; i++)
		sum += pieces[i].iov_len;
	return sum;
}

static uint64_t size_of_message(pid_t tid, uint64_t header_addr)
{
	struct msghdr header = {0};
	thread_capture_read(tid, header_addr, &header, sizeof header);
	return sum_of_pieces(tid, (uintptr_t)header.msg_iov, header.msg_iovlen);
}

static bool waits_for_all(uint64_t flags)
{
	return (flags & (MSG_WAITALL | MSG_DONTWAIT)) == MSG_WAITALL;
}

/* The bytes that the call moves before it returns, if its descriptor blocks; 0 for any other. */
static uint64_t bytes_promised(pid_t tid, const struct user_regs_struct *call)
{
	switch (call->orig_rax) {
	case SYS_write:
		return call->rdx;
	case SYS_writev:
	case SYS_pwritev2:
		return sum_of_pieces(tid, call->rsi, call->rdx);
	case SYS_sendto:
		return call->r10 & MSG_DONTWAIT ? 0 : call->rdx;
	case SYS_sendmsg:
		return call->rdx & MSG_DONTWAIT ? 0 : size_of_message(tid, call->rsi);
	case SYS_recvfrom:
		return waits_for_all(call->r10) ? call->rdx : 0;
	case SYS_recvmsg:
		return waits_for_all(call->rdx) ? size_of_message(tid, call->rsi) : 0;
	default:
		return 0;
	}
}

static bool descriptor_blocks(pid_t tid, const struct user_regs_struct *call)
{
	struct buffer text = {0};
	procfs_read(&text, "/proc/%d/fdinfo/%d", tid, (int)call->rdi);
	buffer_string(&text);
	struct span flags = procfs_field(buffer_span(&text), "flags");
	bool blocks = flags.len && !(strtol(flags.ptr, NULL, 8) & O_NONBLOCK);
	buffer_release(&text);
	return blocks;
}

enum call_fate call_repair(pid_t tid)
{
	struct user_regs_struct call;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &call) != 0 || (int)call.orig_rax < 0)
		return CALL_NONE;
	bool is_32_bit = call.cs == CODE_SEGMENT_32_BIT;
	long result = (long)call.rax;

	/* epoll_wait(), sigtimedwait(), semop() and calls on a socket with a timeout fail even if
	 * no handler runs. The thread was running just now, so the timeout that starts afresh had
	 * hardly begun. After close() the descriptor is gone even so, and may be another file by
	 * now. */
	if (result == -EINTR && call.orig_rax != (is_32_bit ? CLOSE_32_BIT : SYS_close)) {
		set_result(tid, -RESTART_UNLESS_HANDLED);
		return CALL_RESTARTED;
	}

	if (is_32_bit || result <= 0)
		return CALL_UNHARMED;
	uint64_t wanted = call.orig_rax == SYS_getrandom ? call.rsi : call.rdx;
	if ((uint64_t)result < wanted && reads_endless_device(tid, &call)) {
		set_result(tid, -RESTART_ALWAYS);
		return CALL_REDONE;
	}
	bool is_short = (uint64_t)result < bytes_promised(tid, &call);
	return is_short && descriptor_blocks(tid, &call) ? CALL_CUT_SHORT : CALL_UNHARMED;
}

#else

#include <elf.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

/* By the time of the stop, aarch64 has overwritten the call's first argument with its result. The
 * kernel's own copy shows only once the thread is said to be in a call, which overwrites that too.
 */
const bool call_repair_works = false;

enum call_fate call_repair(pid_t tid)
{
#if defined(__aarch64__)
	/* The thread stands after its `svc`, or on it if the call is to start again. */
	const uint32_t svc = 0xd4000001;
	struct user_regs_struct now;
	if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){&now, sizeof now}))
		return CALL_NONE;
	uint64_t code = ptrace(PTRACE_PEEKTEXT, tid, (void *)(now.pc - sizeof svc), NULL);
	return (uint32_t)code == svc || code >> 32 == svc ? CALL_UNHARMED : CALL_NONE;
#else
	(void)tid;
	return CALL_NONE;
#endif
}

#endif
