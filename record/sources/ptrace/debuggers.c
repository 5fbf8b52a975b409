#include "record/sources/ptrace/debuggers.h"

#include "record/process/procfs.h"

#include <limits.h>

/* How long a new process may take to exec. */
#define YOUNG_NS 50000000u

static bool is_debugger(struct span name)
{
	static const char *const prefixes[] = {"strace", "ltrace",   "gdb",	 "rust-gdb",
					       "gcore",	 "lldb",     "eu-stack", "dlv",
					       "py-spy", "rust-lldb"};
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (span_starts(name, prefixes[i]))
			return true;
	return false;
}

void debuggers_notice(struct debuggers *debuggers, pid_t pid, uint64_t now_ns)
{
	size_t slot = debuggers->count++ % COUNT_OF(debuggers->newest);
	debuggers->newest[slot].pid = pid;
	debuggers->newest[slot].born_ns = now_ns;
}

void debuggers_find(struct debuggers *debuggers, uint64_t now_ns,
		    void (*visit)(void *context, pid_t debugger, pid_t named), void *context)
{
	struct buffer *text = &debuggers->text;
	for (size_t i = 0; i < COUNT_OF(debuggers->newest); i++) {
		pid_t pid = debuggers->newest[i].pid;
		bool lives = pid && procfs_read(text, "/proc/%d/comm", pid);
		if (!lives || now_ns - debuggers->newest[i].born_ns > YOUNG_NS)
			debuggers->newest[i].pid = 0;
		/* In the middle of an exec it has its name, but no arguments yet. */
		if (!lives || !is_debugger(buffer_span(text)) ||
		    !procfs_read(text, "/proc/%d/cmdline", pid) || !text->len)
			continue;
		debuggers->newest[i].pid = 0;
		for (struct span rest = buffer_span(text); rest.len;) {
			size_t length = 0;
			while (length < rest.len && char_is_digit(rest.ptr[length]))
				length++;
			uint64_t named;
			if (span_to_u64(span_take(rest, length), &named) && named <= INT_MAX)
				visit(context, pid, (pid_t)named);
			rest = span_drop(rest, length + 1);
		}
	}
}

void debuggers_release(struct debuggers *debuggers)
{
	buffer_release(&debuggers->text);
}
