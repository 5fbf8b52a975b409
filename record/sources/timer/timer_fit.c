#include "record/sources/timer/timer_fit.h"

#include "core/base/memory.h"
#include "core/base/self.h"
#include "core/base/span.h"
#include "core/io/process.h"
#include "record/runtime/timer/timer_channel.h"
#include "record/sources/interval.h"
#include "record/unwind/arch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* Shorter than any tick, so that the timer fires at each one. */
#define EVERY_TICK_NS 1000u
#define MAX_INTERPRETERS 4
#define FIRST_LINE_BYTES 256
#define MAX_DYNAMIC_ENTRIES 64

/* From these versions on, a CPU timer's signal is sent on the way back to user code. Before, it
 * could come just as a system call was about to wait, and make that fail. */
#ifdef __aarch64__
#define FIRST_LINUX_MINOR 16
#else
#define FIRST_LINUX_MINOR 10
#endif

bool timer_fits_machine(struct error *why_not)
{
	if (!arch_native())
		return error_set(why_not, "it works only on x86-64 and AArch64");
	struct utsname system;
	uname(&system);
	char *rest;
	long major = strtol(system.release, &rest, 10);
	if (major < 5 ||
	    (major == 5 && strtol(rest + (*rest == '.'), NULL, 10) < FIRST_LINUX_MINOR))
		return error_set(why_not, "it needs Linux 5.%d or later", FIRST_LINUX_MINOR);
	int timer;
	if (syscall(SYS_timer_create, TIMER_CLOCK, &(struct sigevent){.sigev_notify = SIGEV_NONE},
		    &timer) != 0)
		return error_set(why_not, "CPU timers are refused (%s)", strerror(errno));
	syscall(SYS_timer_delete, timer);
	char *module = self_module_path(TIMER_LIBRARY, why_not);
	bool has_module = module;
	free(module);
	return has_module;
}

/* Go's own linker can make a program that has a loader but no C library. */
static bool needs_library(int fd, const Elf64_Phdr *segment)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES] = {0};
	ssize_t got = pread(fd, entries, sizeof entries, (off_t)segment->p_offset);
	for (size_t i = 0; got > 0 && i < COUNT_OF(entries) && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == DT_NEEDED)
			return true;
	return false;
}

static bool is_dynamic(int fd, const Elf64_Ehdr *header)
{
	Elf64_Phdr segment;
	for (size_t i = 0; i < header->e_phnum; i++)
		if (pread(fd, &segment, sizeof segment,
			  (off_t)(header->e_phoff + i * sizeof segment)) == sizeof segment &&
		    segment.p_type == PT_DYNAMIC)
			return needs_library(fd, &segment);
	return false;
}

bool timer_fits_file(const char *path, struct error *why_not)
{
	union {
		Elf64_Ehdr header;
		char line[FIRST_LINE_BYTES];
	} start;
	char interpreter[FIRST_LINE_BYTES];
	for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0)
			return true;
		memset(&start, 0, sizeof start);
		bool is_elf = pread(fd, &start, sizeof start - 1, 0) > 0 &&
			      !memcmp(start.line, ELFMAG, SELFMAG);
		bool is_native = is_elf && start.header.e_ident[EI_CLASS] == ELFCLASS64 &&
				 start.header.e_machine == arch_native()->elf_machine;
		bool fits = is_native && is_dynamic(fd, &start.header);
		close(fd);
		if (is_elf)
			return fits || error_set(why_not, "%s is %s", path,
						 is_native ? "a static binary"
							   : "made for another processor");
		struct span line = span_of(start.line);
		if (!span_eat(&line, "#!"))
			return true;
		line = span_cut(&line, '\n');
		struct span word = span_cut_word(&line);
		memcpy(interpreter, word.ptr, word.len);
		interpreter[word.len] = '\0';
		path = interpreter;
	}
	return true;
}

bool timer_fits_command(const char *command, struct error *why_not)
{
	char *path = process_find_program(command);
	bool fits = !path || timer_fits_file(path, why_not);
	free(path);
	return fits;
}

unsigned timer_highest_frequency(void)
{
	struct timespec tick = {0};
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return tick.tv_nsec > 0 ? (unsigned)((1000000000 + tick.tv_nsec / 2) / tick.tv_nsec) : 1;
}

uint64_t timer_interval_ns(unsigned frequency)
{
	return frequency && frequency < timer_highest_frequency() ? interval_off_beat_ns(frequency)
								  : EVERY_TICK_NS;
}
