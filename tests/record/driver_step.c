/* Runs an x86-64 program one instruction at a time, and at each compares the unwinder's stack with
 * the calls that were really made. Prints "right;FUNCTION COUNT", or "wrong" or "cut". */
#include "core/base/intmap.h"
#include "core/base/names.h"
#include "record/model/address_space.h"
#include "record/process/procfs.h"
#include "symbols/catalogue.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CANNOT_TRACE 77
#define LONGEST_CALL_BYTES 8

struct call {
	uint64_t slot, return_addr;
};

struct stepper {
	pid_t pid;
	struct catalogue *catalogue;
	struct unwinder *unwinder;
	struct address_space space;
	struct registers registers;
	ARRAY(struct call) calls;
	struct names *verdicts;
	ARRAY(uint64_t) counts;
};

static const struct arch *const arch = &arch_x86_64;

static void read_mappings(struct stepper *stepper)
{
	struct buffer text = {0};
	procfs_read_maps(&text, stepper->pid);
	struct procfs_mapping found;
	for (struct span rest = buffer_span(&text); procfs_next_mapping(&rest, &found);) {
		if (!found.executable)
			continue;
		char *path = mem_strndup(found.map.path.ptr, found.map.path.len);
		struct module *module =
			catalogue_open(stepper->catalogue, &(struct module_request){path});
		uint64_t bias = found.map.start - module_elf_vaddr(module, found.map.file_offset);
		address_space_map(&stepper->space,
				  (struct mapping){found.map.start, found.map.end, module, bias});
		free(path);
	}
	buffer_release(&text);
}

static bool locate(void *context, uint64_t runtime_addr, struct unwind_place *place)
{
	return address_space_locate(&((struct stepper *)context)->space, runtime_addr, place);
}

static bool read_word(void *context, uint64_t runtime_addr, uint64_t *word)
{
	errno = 0;
	*word = ptrace(PTRACE_PEEKDATA, ((struct stepper *)context)->pid, runtime_addr, NULL);
	return !errno;
}

static void follow_calls(struct stepper *stepper, const struct registers *before)
{
	uint64_t sp = stepper->registers.value[arch->sp], top;
	while (stepper->calls.count && stepper->calls.items[stepper->calls.count - 1].slot < sp)
		stepper->calls.count--;
	if (sp + sizeof top == before->value[arch->sp] && read_word(stepper, sp, &top) &&
	    top - before->value[arch->pc] - 1 < LONGEST_CALL_BYTES &&
	    top != stepper->registers.value[arch->pc])
		ARRAY_PUSH(&stepper->calls, (struct call){sp, top});
}

static const char *judge(const struct stepper *stepper, struct unwind_result result)
{
	if (result.end != UNWIND_ROOT)
		return "cut";
	bool right = result.count == stepper->calls.count + 1;
	for (size_t i = 1; right && i < result.count; i++)
		right = result.frames[i].runtime_addr ==
			stepper->calls.items[result.count - 1 - i].return_addr;
	return right ? "right" : "wrong";
}

static void check(struct stepper *stepper)
{
	static char stack[8192];
	struct unwind_place place;
	if (!locate(stepper, stepper->registers.value[arch->pc], &place))
		read_mappings(stepper);
	struct iovec ours = {stack, sizeof stack};
	struct iovec theirs = {(void *)stepper->registers.value[arch->sp], sizeof stack};
	ssize_t size = process_vm_readv(stepper->pid, &ours, 1, &theirs, 1, 0);
	struct unwind_sample sample = {&stepper->registers,
				       {stack, size > 0 ? size : 0},
				       read_word,
				       .locate = locate,
				       .context = stepper};
	struct unwind_result result = unwinder_walk(stepper->unwinder, &sample);

	uint64_t start;
	place = result.frames[0].place;
	const char *name = module_symbol_at(place.module, place.elf_vaddr, &start);
	char *verdict =
		mem_format(name ? "%s;%s" : "%s;[%s]", judge(stepper, result),
			   name ? name : span_base_name(span_of(module_path(place.module))).ptr);
	name_id id = names_intern(stepper->verdicts, span_of(verdict));
	if (id == stepper->counts.count)
		ARRAY_PUSH(&stepper->counts, 0);
	stepper->counts.items[id]++;
	free(verdict);
}

/* Returns the program's exit status. */
static int step_through(struct stepper *stepper)
{
	int status = 0;
	while (waitpid(stepper->pid, &status, 0) > 0 && WIFSTOPPED(status)) {
		uint64_t words[ARCH_MAX_PTRACE_WORDS];
		struct iovec set = {words, sizeof words};
		struct registers before = stepper->registers;
		ptrace(PTRACE_GETREGSET, stepper->pid, NT_PRSTATUS, &set);
		registers_from_ptrace(&stepper->registers, arch, words, set.iov_len);
		follow_calls(stepper, &before);
		check(stepper);
		ptrace(PTRACE_SINGLESTEP, stepper->pid, NULL,
		       WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status));
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(int argc, char **argv)
{
	struct stepper stepper = {.pid = argc > 1 ? fork() : -1};
	if (stepper.pid < 0)
		return 1;
	if (stepper.pid == 0) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
			_exit(CANNOT_TRACE);
		execv(argv[1], argv + 1);
		_exit(1);
	}
	struct error err;
	stepper.catalogue = catalogue_new(&(struct symbol_options){0}, &err);
	stepper.unwinder = unwinder_new(arch);
	stepper.verdicts = names_new();
	int status = step_through(&stepper);
	for (size_t i = 0; i < stepper.counts.count; i++)
		printf("%s %" PRIu64 "\n", names_text(stepper.verdicts, i).ptr,
		       stepper.counts.items[i]);

	free(stepper.counts.items);
	free(stepper.calls.items);
	names_free(stepper.verdicts);
	address_space_release(&stepper.space);
	unwinder_free(stepper.unwinder);
	catalogue_free(stepper.catalogue);
	return status;
}
