#include "record/sources/thread_capture.h"

#include "record/process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_call(struct buffer *into, pid_t pid, pid_t tid)
{
	return procfs_read(into, "/proc/%d/task/%d/syscall", pid, tid);
}

enum thread_capture_state thread_capture_find_blocked(struct thread_capture *capture, pid_t pid,
						      pid_t tid)
{
	if (!read_call(&capture->before, pid, tid))
		return errno == EACCES || errno == EPERM ? CAPTURE_DENIED : CAPTURE_GONE;
	/* "running", or the call's number, perhaps its arguments, and then "SP PC". */
	struct span line = buffer_span(&capture->before);
	uint64_t pc, sp;
	if (!span_hex_to_u64(span_cut_last_word(&line), &pc) ||
	    !span_hex_to_u64(span_cut_last_word(&line), &sp))
		return CAPTURE_RUNNING;
	if (!pc && !sp)
		return CAPTURE_GONE;
	const struct arch *arch = arch_native();
	capture->registers.known = 0;
	if (arch) {
		registers_set(&capture->registers, arch->pc, pc);
		registers_set(&capture->registers, arch->sp, sp);
	}
	return CAPTURE_BLOCKED;
}

bool thread_capture_still_blocked(struct thread_capture *capture, pid_t pid, pid_t tid)
{
	return read_call(&capture->after, pid, tid) &&
	       span_equal(buffer_span(&capture->before), buffer_span(&capture->after));
}

/* A sandbox may allow only the second way. */
size_t thread_capture_read(pid_t tid, uint64_t runtime_addr, void *into, size_t size)
{
	struct iovec local = {into, size}, remote = {(void *)(uintptr_t)runtime_addr, size};
	ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
	if (got < 0 && (errno == EPERM || errno == ENOSYS)) {
		char path[64];
		snprintf(path, sizeof path, "/proc/%d/mem", tid);
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd >= 0) {
			got = pread(fd, into, size, (off_t)runtime_addr);
			close(fd);
		}
	}
	return got > 0 ? (size_t)got : 0;
}

struct event_sample thread_capture_sample(struct thread_capture *capture, pid_t tid,
					  size_t max_bytes)
{
	const struct arch *arch = arch_native();
	const struct registers *registers = &capture->registers;
	struct event_sample sample = {.registers = capture->perf_words};
	if (!arch || !registers_has(registers, arch->sp))
		return sample;
	for (size_t i = 0, count = 0; i < arch->perf_count; i++) {
		int8_t number = arch->perf_order[i];
		if (number >= 0 && registers_has(registers, (uint8_t)number)) {
			sample.register_mask |= UINT64_C(1) << i;
			capture->perf_words[count++] = registers->value[number];
		}
	}
	char *copy = buffer_reserve(&capture->stack, max_bytes);
	sample.stack = (struct span){
		copy, thread_capture_read(tid, registers->value[arch->sp], copy, max_bytes)};
	sample.stack_is_cut = sample.stack.len == max_bytes;
	return sample;
}

void thread_capture_release(struct thread_capture *capture)
{
	buffer_release(&capture->stack);
	buffer_release(&capture->before);
	buffer_release(&capture->after);
}

const char *thread_capture_way_to_privilege(void)
{
	return geteuid() ? "Add --root." : "In Docker, add `--cap-add SYS_PTRACE`.";
}

bool thread_capture_process_is_ours(pid_t pid, struct error *why_not)
{
	struct buffer text = {0};
	bool ours = procfs_read_maps(&text, pid) || (errno != EACCES && errno != EPERM);
	if (!ours) {
		procfs_read(&text, "/proc/%d/status", pid);
		bool same_user = procfs_field_number(buffer_span(&text), "Uid") == geteuid();
		error_format(why_not, 0, "Process %d %s. %s", pid,
			     same_user ? "has privileges that we lack, or forbids being inspected"
				       : "belongs to another user",
			     thread_capture_way_to_privilege());
	}
	buffer_release(&text);
	return ours;
}

bool thread_capture_allowed(pid_t pid, struct error *why_not)
{
	struct thread_capture capture = {0};
	bool denied = thread_capture_find_blocked(&capture, pid, pid) == CAPTURE_DENIED;
	thread_capture_release(&capture);
	if (!denied || !thread_capture_process_is_ours(pid, why_not))
		return !denied;
	long scope = procfs_number("/proc/sys/kernel/yama/ptrace_scope", 0);
	if (scope >= 3)
		return error_set(why_not, "ptrace is off until the next boot, because "
					  "kernel.yama.ptrace_scope is 3.");
	if (scope)
		return error_set(
			why_not,
			"Process %d may not be inspected, because kernel.yama.ptrace_scope "
			"is %ld. %s Or run `sudo sysctl kernel.yama.ptrace_scope=0`.",
			pid, scope, thread_capture_way_to_privilege());
	return error_set(why_not, "A security policy forbids inspecting process %d. %s", pid,
			 thread_capture_way_to_privilege());
}
