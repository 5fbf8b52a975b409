#include "record/sources/inject/call_filter.h"

#include "core/base/memory.h"
#include "record/process/procfs.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#if defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#endif

static uint32_t compute(unsigned operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_AND:
		return a & b;
	case BPF_OR:
		return a | b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static bool compare(unsigned operation, uint32_t a, uint32_t b)
{
	return operation == BPF_JEQ   ? a == b
	       : operation == BPF_JGT ? a > b
	       : operation == BPF_JGE ? a >= b
				      : (a & b) != 0;
}

static uint32_t load(struct sock_filter step, const uint32_t *memory,
		     const struct seccomp_data *data)
{
	uint32_t value = BPF_MODE(step.code) == BPF_LEN ? sizeof *data : step.k;
	if (BPF_MODE(step.code) == BPF_MEM)
		value = memory[step.k % BPF_MEMWORDS];
	else if (BPF_MODE(step.code) == BPF_ABS && step.k <= sizeof *data - sizeof value)
		memcpy(&value, (const char *)data + step.k, sizeof value);
	return value;
}

/* The kernel has checked the program, and its jumps only go forwards. */
static uint32_t verdict_of(const struct sock_filter *program, size_t count,
			   const struct seccomp_data *data)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
	for (size_t at = 0; at < count; at++) {
		struct sock_filter step = program[at];
		uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
		switch (BPF_CLASS(step.code)) {
		case BPF_LD:
			a = load(step, memory, data);
			break;
		case BPF_LDX:
			x = load(step, memory, data);
			break;
		case BPF_ST:
		case BPF_STX:
			memory[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? a : x;
			break;
		case BPF_ALU:
			a = compute(BPF_OP(step.code), a, operand);
			break;
		case BPF_JMP:
			at += BPF_OP(step.code) == BPF_JA	       ? step.k
			      : compare(BPF_OP(step.code), a, operand) ? step.jt
								       : step.jf;
			break;
		case BPF_RET:
			return (BPF_RVAL(step.code) == BPF_A ? a : step.k) &
			       SECCOMP_RET_ACTION_FULL;
		default:
			a = x = BPF_MISCOP(step.code) == BPF_TAX ? a : x;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}

/* Returns how many filters could be read, and the first call that one of them forbids. */
static long run_filters(pid_t tid, const struct system_call *calls, size_t count,
			const struct system_call **forbidden)
{
	struct sock_filter *program = mem_zalloc(BPF_MAXINSNS, sizeof *program);
	long index = 0, length;
	for (; !*forbidden &&
	       (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, (void *)index, program)) > 0;
	     index++) {
		for (size_t i = 0; !*forbidden && i < count; i++) {
			struct seccomp_data data = {(int)calls[i].number, NATIVE_ARCH};
			memcpy(data.args, calls[i].arguments, sizeof data.args);
			uint32_t verdict = verdict_of(program, (size_t)length, &data);
			if (verdict != SECCOMP_RET_ALLOW && verdict != SECCOMP_RET_LOG &&
			    !(verdict == SECCOMP_RET_ERRNO && calls[i].may_fail))
				*forbidden = &calls[i];
		}
	}
	free(program);
	return index;
}

/* Those in one container have its filter, and we live with the calls that we ask for. */
static bool has_our_filters(pid_t tid, struct span status)
{
	char path[48];
	snprintf(path, sizeof path, "/proc/%d/ns/pid", tid);
	struct stat our_namespace, its_namespace;
	struct buffer ours = {0};
	uint64_t count = procfs_field_number(status, "Seccomp_filters");
	bool same = procfs_read(&ours, "/proc/self/status") && count &&
		    procfs_field_number(buffer_span(&ours), "Seccomp_filters") == count &&
		    stat("/proc/self/ns/pid", &our_namespace) == 0 &&
		    stat(path, &its_namespace) == 0 && our_namespace.st_ino == its_namespace.st_ino;
	buffer_release(&ours);
	return same;
}

bool call_filter_allows(pid_t tid, const struct system_call *calls, size_t count, struct error *err)
{
	struct buffer status = {0};
	procfs_read(&status, "/proc/%d/status", tid);
	uint64_t mode = procfs_field_number(buffer_span(&status), "Seccomp");
	const struct system_call *forbidden = mode == SECCOMP_MODE_STRICT ? calls : NULL;
	bool known = mode != SECCOMP_MODE_FILTER || run_filters(tid, calls, count, &forbidden) ||
		     has_our_filters(tid, buffer_span(&status));
	buffer_release(&status);
	if (!known)
		return error_set(err,
				 "it has a seccomp filter, which might kill it for the system "
				 "calls that are needed. Only root, outside any container, can "
				 "read the filter and tell: try sudo");
	return !forbidden ||
	       error_set(err, "its seccomp filter forbids %s, which is needed", forbidden->name);
}
