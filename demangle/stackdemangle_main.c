#include "core/base/bounds.h"
#include "core/base/diag.h"
#include "core/io/output.h"
#include "core/options/options.h"
#include "demangle/demangle.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define READ_BYTES (64u << 10)

/* Reads the descriptor itself, since core/io/input.h would change line ends and encodings. Whatever
 * has arrived is passed on at once, for the sake of terminals and `tail -f`. */
static bool filter(int fd, const char *name, struct output *output, struct error *err)
{
	struct buffer pending = {0};
	ssize_t got;
	while ((got = read(fd, buffer_reserve(&pending, READ_BYTES), READ_BYTES)) > 0) {
		size_t settled = demangle_settled_length(
			(struct span){pending.data + pending.len, (size_t)got});
		if (settled)
			settled += pending.len;
		pending.len += (size_t)got;
		if (pending.len - settled > MAX_NAME_BYTES)
			settled = pending.len;
		demangle_text(output_buffer(output), span_take(buffer_span(&pending), settled));
		pending.len -= settled;
		memmove(pending.data, pending.data + settled, pending.len);
		if (!output_flush(output))
			break;
	}
	bool ok = got >= 0 || error_set_errno(err, errno, "cannot read %s", name);
	demangle_text(output_buffer(output), buffer_span(&pending));
	buffer_release(&pending);
	return ok;
}

static bool filter_file(const char *path, struct output *output, struct error *err)
{
	if (strcmp(path, "-") == 0)
		return filter(STDIN_FILENO, "stdin", output, err);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	bool ok = filter(fd, path, output, err);
	close(fd);
	return ok;
}

int main(int argc, char **argv)
{
	const char *output_path = NULL;
	const struct option_spec options[] = {
		{"output", 'o', OPTION_PATH, 0, "FILE", "write to FILE instead of stdout"},
		{0},
	};
	const struct program program = {
		.name = "stackdemangle",
		.summary = "demangle the Rust and C++ symbols in a text stream",
		.usage = "[OPTIONS] [FILE...]",
		.description =
			"Copies the files, or stdin, and makes every Rust (legacy or v0) and C++ "
			"symbol readable. Rust names lose their hashes, also where a C++ demangler "
			"has left them half done. All other bytes pass unchanged, and each line "
			"is written as soon as it arrives.\n\n"
			"The other programs demangle by themselves. For folded stacks use "
			"stackcollapse, which also keeps a `;` in a name from splitting the frame.",
		.groups = (const struct option_group[]){{"Options", options, &output_path}, {0}},
		.examples =
			(const struct program_example[]){
				{"nm target/release/app | stackdemangle",
				 "list a program's symbols"},
				{"stackdemangle crash.log", "make a backtrace readable"},
				{0},
			},
	};
	struct arguments arguments = options_parse(&program, argc, argv);

	struct error err;
	struct output *output = output_open(output_path, 0, &err);
	if (!output)
		return diag_fail(&err);
	bool ok = arguments.operand_count || filter_file("-", output, &err);
	for (size_t i = 0; ok && i < arguments.operand_count; i++)
		ok = filter_file(arguments.operands[i], output, &err);
	if (!ok) {
		output_discard(output);
		return diag_fail(&err);
	}
	return output_commit(output, &err) ? EXIT_OK : diag_fail(&err);
}
