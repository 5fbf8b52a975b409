#include "record/snapshot.h"

#include "record/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_call(struct buffer *into, pid_t pid, pid_t tid)
{
	return procfs_read(into, "/proc/%d/task/%d/syscall", pid, tid);
}

enum snapshot_state snapshot_find_blocked(struct snapshot *snapshot, pid_t pid, pid_t tid)
{
	if (!read_call(&snapshot->before, pid, tid))
		return errno == EACCES || errno == EPERM ? SNAPSHOT_DENIED : SNAPSHOT_GONE;
	/* "running", or the call's number, perhaps its arguments, and then "SP PC". */
	struct span line = buffer_span(&snapshot->before);
	uint64_t pc, sp;
	if (!span_hex_to_u64(span_cut_last_word(&line), &pc) ||
	    !span_hex_to_u64(span_cut_last_word(&line), &sp))
		return SNAPSHOT_RUNNING;
	if (!pc && !sp)
		return SNAPSHOT_GONE;
	const struct arch *arch = arch_native();
	snapshot->registers.known = 0;
	if (arch) {
		registers_set(&snapshot->registers, arch->pc, pc);
		registers_set(&snapshot->registers, arch->sp, sp);
	}
	return SNAPSHOT_BLOCKED;
}

bool snapshot_still_blocked(struct snapshot *snapshot, pid_t pid, pid_t tid)
{
	return read_call(&snapshot->after, pid, tid) &&
	       span_equal(buffer_span(&snapshot->before), buffer_span(&snapshot->after));
}

/* Both ways stop at the first page that is not there. A sandbox may allow only the second. */
static size_t read_memory(pid_t tid, uint64_t runtime_addr, void *into, size_t size)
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

struct event_sample snapshot_sample(struct snapshot *snapshot, pid_t tid, size_t max_bytes)
{
	const struct arch *arch = arch_native();
	const struct registers *registers = &snapshot->registers;
	struct event_sample sample = {.registers = snapshot->perf_words};
	if (!arch || !registers_has(registers, arch->sp))
		return sample;
	for (size_t i = 0, count = 0; i < arch->perf_count; i++) {
		int8_t number = arch->perf_order[i];
		if (number >= 0 && registers_has(registers, (uint8_t)number)) {
			sample.register_mask |= UINT64_C(1) << i;
			snapshot->perf_words[count++] = registers->value[number];
		}
	}
	char *copy = buffer_reserve(&snapshot->stack, max_bytes);
	sample.stack =
		(struct span){copy, read_memory(tid, registers->value[arch->sp], copy, max_bytes)};
	sample.stack_is_cut = sample.stack.len == max_bytes;
	return sample;
}

void snapshot_release(struct snapshot *snapshot)
{
	buffer_release(&snapshot->stack);
	buffer_release(&snapshot->before);
	buffer_release(&snapshot->after);
}

const char *snapshot_way_to_privilege(void)
{
	return geteuid() ? "Add --root." : "In Docker, add `--cap-add SYS_PTRACE`.";
}

bool snapshot_process_is_ours(pid_t pid, struct error *why_not)
{
	struct buffer text = {0};
	bool ours = procfs_read_maps(&text, pid) || (errno != EACCES && errno != EPERM);
	if (!ours) {
		procfs_read(&text, "/proc/%d/status", pid);
		bool same_user = procfs_field_number(buffer_span(&text), "Uid") == geteuid();
		error_format(why_not, 0, "Process %d %s. %s", pid,
			     same_user ? "has privileges that we lack, or forbids being inspected"
				       : "belongs to another user",
			     snapshot_way_to_privilege());
	}
	buffer_release(&text);
	return ours;
}

bool snapshot_allowed(pid_t pid, struct error *why_not)
{
	struct snapshot snapshot = {0};
	bool denied = snapshot_find_blocked(&snapshot, pid, pid) == SNAPSHOT_DENIED;
	snapshot_release(&snapshot);
	if (!denied || !snapshot_process_is_ours(pid, why_not))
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
			pid, scope, snapshot_way_to_privilege());
	return error_set(why_not, "A security policy forbids inspecting process %d. %s", pid,
			 snapshot_way_to_privilege());
}
