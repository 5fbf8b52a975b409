#include "core/options/option_files.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_stream(const char *path)
{
	return !path || strcmp(path, "-") == 0;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool leads_to(const char *path, const struct stat *file)
{
	struct stat status;
	return S_ISREG(file->st_mode) && !is_stream(path) && stat(path, &status) == 0 &&
	       same_inode(&status, file);
}

static bool stat_folder(const char *path, struct stat *status)
{
	char *folder = mem_format("%.*s/", SPAN_ARG(span_folder(span_of(path))));
	bool found = stat(folder, status) == 0;
	free(folder);
	return found;
}

bool option_files_same(const char *first, const char *second)
{
	struct stat a, b;
	if (is_stream(first) || is_stream(second))
		return false;
	if (stat(first, &a) == 0)
		return leads_to(second, &a);
	return span_equal(span_base_name(span_of(first)), span_base_name(span_of(second))) &&
	       stat_folder(first, &a) && stat_folder(second, &b) && same_inode(&a, &b);
}

static bool is_output(const struct option_file *file)
{
	return file->spec->letter == 'o';
}

/* The input that `file` is, or NULL. Where it may be one itself, only the operands count. */
static const char *input_that_is(const struct stat *file, bool written,
				 const struct arguments *arguments)
{
	bool reads_stdin = !arguments->operand_count;
	for (size_t i = 0; i < arguments->operand_count; i++) {
		reads_stdin |= is_stream(arguments->operands[i]);
		if (leads_to(arguments->operands[i], file))
			return arguments->operands[i];
	}
	for (char **word = arguments->command; written && word && *word; word++)
		if (leads_to(*word, file))
			return *word;
	struct stat in;
	bool is_stdin = written && reads_stdin && S_ISREG(file->st_mode) &&
			fstat(STDIN_FILENO, &in) == 0 && same_inode(&in, file);
	return is_stdin ? "on stdin" : NULL;
}

static bool check_stdout(const struct arguments *arguments, struct error *err)
{
	struct stat out;
	if (!arguments->operand_count || fstat(STDOUT_FILENO, &out) != 0)
		return true;
	const char *input = input_that_is(&out, true, arguments);
	return !input || error_set(err, "stdout goes to the input %s%s", input,
				   out.st_size ? "" : ", which the shell has emptied");
}

bool option_files_check(const struct option_file *files, size_t count,
			const struct arguments *arguments, struct error *err)
{
	for (size_t i = 0; i < count; i++) {
		const struct option_file *file = &files[i];
		for (const struct option_file *other = files; other < file; other++)
			if (other->spec != file->spec && option_files_same(other->path, file->path))
				return error_set(err, "--%.*s and --%.*s name the same file",
						 SPAN_ARG(other->name), SPAN_ARG(file->name));
		struct stat status;
		if (is_stream(file->path) || stat(file->path, &status) != 0)
			continue;
		const char *input = input_that_is(&status, is_output(file), arguments);
		if (input)
			return error_set(err, "--%.*s names the same file as the input %s%s",
					 SPAN_ARG(file->name), input,
					 is_output(file) ? ", which would be lost" : "");
	}
	return check_stdout(arguments, err);
}
