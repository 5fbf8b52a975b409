#include "record/sources/inject/errand.h"

#include "core/base/portable.h"
#include "record/process/procfs.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define CODE_BYTES 48
#define TEXT_BYTES 32
#define MAX_SEGMENTS 32
#define MAX_ERRNO 4095
#define CALL_STOP (SIGTRAP | 0x80)
#define GET_RSEQ_CONFIGURATION 0x420f
#define RSEQ_SECTION_OFFSET 8

static bool is_executable(struct span maps, uint64_t addr)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (addr >= mapping.map.start && addr < mapping.map.end)
			return mapping.executable;
	return false;
}

/* A segment of code seldom fills its last page, and nothing uses the rest. */
static uint64_t spare_room_of(const struct standstill *standstill, uint64_t header_addr)
{
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	if (!standstill_read(standstill, header_addr, &header, sizeof header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS ||
	    header.e_phentsize != sizeof *segments ||
	    !standstill_read(standstill, header_addr + header.e_phoff, segments,
			     header.e_phnum * sizeof *segments))
		return 0;
	uint64_t bias = 0, page_bytes = (uint64_t)getpagesize();
	for (size_t i = 0; i < header.e_phnum; i++) {
		const Elf64_Phdr *segment = &segments[i];
		if (segment->p_type == PT_LOAD && !segment->p_offset)
			bias = header_addr - segment->p_vaddr;
		uint64_t end = bias + segment->p_vaddr + segment->p_memsz,
			 spare = -end % page_bytes;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && spare >= CODE_BYTES &&
		    is_executable(buffer_span(&standstill->maps), end))
			return end + spare - CODE_BYTES;
	}
	return 0;
}

/* A file that is mapped only as data may be followed by anything, so its code must come next. */
static uint64_t find_spare_room(const struct standstill *standstill)
{
	struct span maps = buffer_span(&standstill->maps);
	struct event_mmap first = {0};
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);) {
		if (!mapping.map.file_offset)
			first = mapping.map;
		bool is_binary = mapping.map.inode || span_is(mapping.map.path, "[vdso]");
		uint64_t room = mapping.executable && is_binary && mapping.map.inode == first.inode
					? spare_room_of(standstill, first.start)
					: 0;
		if (room >= mapping.map.start && room < mapping.map.end)
			return room;
	}
	return 0;
}

/* The kernel must see where such a thread was interrupted, to start its sequence again. */
static bool is_in_restartable_sequence(const struct errand *errand)
{
	struct {
		uint64_t area, rest[2];
	} registration = {0};
	struct {
		uint64_t flags, start, length;
	} sequence;
	uint64_t sequence_addr;
	return ptrace(GET_RSEQ_CONFIGURATION, errand->tid, (void *)sizeof registration,
		      &registration) > 0 &&
	       registration.area &&
	       standstill_read(errand->standstill, registration.area + RSEQ_SECTION_OFFSET,
			       &sequence_addr, sizeof sequence_addr) &&
	       sequence_addr &&
	       standstill_read(errand->standstill, sequence_addr, &sequence, sizeof sequence) &&
	       thread_registers_pc(&errand->registers) - sequence.start < sequence.length;
}

static bool has_shadow_stack(pid_t tid)
{
	struct buffer status = {0};
	procfs_read(&status, "/proc/%d/status", tid);
	bool has =
		span_contains(procfs_field(buffer_span(&status), "x86_Thread_features"), "shstk");
	buffer_release(&status);
	return has;
}

static bool overwrite(const struct standstill *standstill, uint64_t addr, struct span bytes,
		      struct buffer *before)
{
	before->len = 0;
	buffer_add_bytes(before, bytes.ptr, bytes.len);
	return standstill_read(standstill, addr, before->data, bytes.len) &&
	       standstill_write(standstill, addr, bytes.ptr, bytes.len);
}

/* One that has stopped for a signal of its own is left to take it. */
static bool try_thread(struct errand *errand, const struct hold *hold)
{
	siginfo_t stop;
	errand->tid = hold->tid;
	if (ptrace(PTRACE_GETSIGINFO, hold->tid, NULL, &stop) != 0 ||
	    stop.si_code >> 8 != PTRACE_EVENT_STOP ||
	    !thread_registers_get(&errand->registers, hold->tid) ||
	    ptrace(PTRACE_GETSIGMASK, hold->tid, (void *)sizeof errand->signal_mask,
		   &errand->signal_mask) != 0 ||
	    is_in_restartable_sequence(errand))
		return false;
	struct buffer frame = {0};
	buffer_add_bytes(&frame, (char[TEXT_BYTES]){0}, TEXT_BYTES);
	errand->frame_addr =
		thread_registers_frame(&errand->registers, hold->tid, hold->call != CALL_NONE,
				       errand->signal_mask, &frame);
	bool ready =
		errand->frame_addr && overwrite(errand->standstill, errand->frame_addr - TEXT_BYTES,
						buffer_span(&frame), &errand->under_frame);
	buffer_release(&frame);
	return ready;
}

/* One in its own code comes first, since it has no call to interrupt. */
static bool choose_thread(struct errand *errand)
{
	for (int in_call = 0; in_call < 2; in_call++) {
		for (size_t i = 0; i < errand->standstill->threads.count; i++) {
			const struct hold *hold = &errand->standstill->threads.items[i].hold;
			if ((hold->call != CALL_NONE) == in_call && try_thread(errand, hold))
				return true;
		}
	}
	return false;
}

enum standstill_outcome errand_begin(struct errand *errand, const struct standstill *standstill,
				     struct error *err)
{
	*errand =
		(struct errand){.standstill = standstill, .code_addr = find_spare_room(standstill)};
	enum standstill_outcome outcome = STANDSTILL_FAILED;
	if (has_shadow_stack(standstill->threads.items[0].hold.tid)) {
		error_format(err, 0, "it runs with a shadow stack");
	} else if (!errand->code_addr) {
		error_format(err, 0, "it has no 64-bit code with room for a few more instructions");
	} else if (!choose_thread(errand)) {
		error_format(err, 0, "none of its threads is ever where it can safely be borrowed");
		outcome = STANDSTILL_AGAIN;
	} else if (!overwrite(standstill, errand->code_addr, thread_registers_errand(),
			      &errand->under_code)) {
		error_format(err, errno, "its code cannot be written to");
	} else {
		return STANDSTILL_DONE;
	}
	buffer_release(&errand->under_code);
	buffer_release(&errand->under_frame);
	return outcome;
}

uint64_t errand_text(struct errand *errand, const char *text)
{
	uint64_t addr = errand->frame_addr - TEXT_BYTES;
	size_t size = strlen(text) + 1;
	return size <= TEXT_BYTES && standstill_write(errand->standstill, addr, text, size) ? addr
											    : 0;
}

/* Resumes it until it stops for a call, or else for an event. Only SIGSTOP can come between. */
static bool run_until(const struct errand *errand, bool call)
{
	for (intptr_t signal = 0;;) {
		siginfo_t info;
		if (ptrace(call ? PTRACE_SYSCALL : PTRACE_CONT, errand->tid, NULL,
			   (void *)signal) != 0 ||
		    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)errand->tid, &info,
					      WEXITED | WSTOPPED | WNOWAIT | __WALL)) != 0 ||
		    info.si_code != CLD_TRAPPED)
			return false;
		bool is_event = info.si_status >> 8;
		if (call ? info.si_status == CALL_STOP : is_event)
			return true;
		signal = is_event ? 0 : info.si_status;
	}
}

int64_t errand_call(struct errand *errand, struct system_call call, struct error *err)
{
	if (!call_filter_allows(errand->tid, &call, 1, err))
		return -1;
	struct thread_registers registers = errand->registers;
	thread_registers_load_call(&registers, errand->code_addr, errand->frame_addr, &call);
	uint64_t all_signals = UINT64_MAX;
	/* In this order, since only the errand's code would unblock them. */
	errand->has_left = true;
	bool ok = thread_registers_set(&registers, errand->tid) &&
		  ptrace(PTRACE_SETSIGMASK, errand->tid, (void *)sizeof all_signals,
			 &all_signals) == 0;
	for (int stops = 0; ok && stops < 2; stops++)
		ok = run_until(errand, true);
	if (!ok || !thread_registers_get(&registers, errand->tid)) {
		error_format(err, 0, "it has exited");
		return -1;
	}
	int64_t result = thread_registers_result(&registers);
	if (result >= 0 || result < -MAX_ERRNO)
		return result;
	error_format(err, (int)-result, "%s fails in it", call.name);
	return -1;
}

/* Back at the kind of stop where it was found, the kernel restarts its call or delivers its signals
 * as if nothing had happened. If it cannot be brought there, it still needs the code and frame. */
void errand_end(struct errand *errand)
{
	if (!errand->has_left ||
	    (ptrace(PTRACE_INTERRUPT, errand->tid, NULL, NULL) == 0 && run_until(errand, false) &&
	     ptrace(PTRACE_SETSIGMASK, errand->tid, (void *)sizeof errand->signal_mask,
		    &errand->signal_mask) == 0 &&
	     thread_registers_set(&errand->registers, errand->tid))) {
		standstill_write(errand->standstill, errand->code_addr, errand->under_code.data,
				 errand->under_code.len);
		standstill_write(errand->standstill, errand->frame_addr - TEXT_BYTES,
				 errand->under_frame.data, errand->under_frame.len);
	}
	buffer_release(&errand->under_code);
	buffer_release(&errand->under_frame);
}
