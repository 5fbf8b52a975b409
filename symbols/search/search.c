#include "symbols/search/search.h"

#include "symbols/elf/process_image.h"
#include "symbols/search/by_build_id.h"
#include "symbols/search/debuginfod.h"
#include "symbols/search/trusted_open.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <unistd.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"
#define MAX_ROOTS 3

/* One pass over the places where a file may be. It ends at the first that `judge` keeps. */
struct hunt {
	struct search *search;
	/* Returns true to end the hunt with this image; otherwise it is freed. */
	bool (*judge)(struct hunt *hunt, struct elf_image *image);
	struct elf_image *found;
	struct stat status; /* of the file last offered */

	struct build_id build_id;
	uint64_t inode;
	uint32_t checksum;
	bool needs_code, needs_dwarf;
	bool is_guess; /* nobody said that the file is here, so another one is no surprise */
	bool (*take)(void *context, struct elf_image *image);
	void *context;
};

/* The file systems that the target's paths may refer to, with "" for our own. */
struct roots {
	const char *items[MAX_ROOTS];
	size_t count;
	char of_process[32];
};

static void list_roots(const struct search *search, struct roots *roots)
{
	roots->count = 0;
	if (search->options->symfs)
		roots->items[roots->count++] = search->options->symfs;
	roots->items[roots->count++] = "";
	snprintf(roots->of_process, sizeof roots->of_process, "/proc/%d/root", search->pid);
	struct stat ours, theirs;
	if (search->pid && stat("/", &ours) == 0 && stat(roots->of_process, &theirs) == 0 &&
	    (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino))
		roots->items[roots->count++] = roots->of_process;
}

static void note(char **sentence, char *text)
{
	if (*sentence)
		free(text);
	else
		*sentence = text;
}

static void note_failure(struct search *search, const char *path, int errno_value)
{
	if (errno_value == ENOENT || errno_value == ENOTDIR || errno_value == ENAMETOOLONG)
		return;
	const char *cause = strerror(errno_value);
	if (errno_value == ENOEXEC)
		cause = "it is not an ELF file for a processor that we know";
	if (errno_value == EPERM)
		cause = "the path goes through another user's symbolic link";
	search->saw_corrupt_file |= errno_value == ENOEXEC && !search->unreadable;
	note(&search->unreadable, mem_format("%s could not be read: %s.", path, cause));
}

static void offer(struct hunt *hunt, struct elf_image *image)
{
	if (image && hunt->judge(hunt, image))
		hunt->found = image;
	else
		elf_image_free(image);
}

/* Closes `fd`. */
static void offer_file(struct hunt *hunt, const char *path, int fd, const struct stat *status)
{
	struct elf_image *image = fd >= 0 ? elf_image_map(path, fd, status->st_size) : NULL;
	if (!image && !hunt->is_guess)
		note_failure(hunt->search, path, errno);
	if (fd >= 0)
		close(fd);
	if (image)
		hunt->status = *status;
	offer(hunt, image);
}

__attribute__((format(printf, 3, 4))) static void look(struct hunt *hunt, const char *root,
						       const char *format, ...)
{
	if (hunt->found)
		return;
	struct buffer path = {0};
	va_list arguments;
	buffer_add_string(&path, root);
	va_start(arguments, format);
	buffer_vprintf(&path, format, arguments);
	va_end(arguments);
	struct stat status;
	int fd = trusted_open(root, buffer_string(&path) + strlen(root), hunt->search->owner,
			      &status);
	offer_file(hunt, path.data, fd, &status);
	buffer_release(&path);
}

/* Frees `path`, which may be NULL. */
static void look_at(struct hunt *hunt, char *path)
{
	if (path)
		look(hunt, "", "%s", path);
	free(path);
}

/* In the folders that the user named, where a file need not have its whole path. */
static void look_by_name(struct hunt *hunt, const char *name, const char *suffix)
{
	const struct symbol_options *options = hunt->search->options;
	const char *base = span_base_name(span_of(name)).ptr;
	for (size_t i = 0; i < options->debug_dirs.count; i++) {
		look(hunt, "", "%s/%s%s", options->debug_dirs.items[i], name, suffix);
		look(hunt, "", "%s/%s%s", options->debug_dirs.items[i], base, suffix);
	}
	if (options->symfs)
		look(hunt, "", "%s/%s%s", options->symfs, base, suffix);
}

char *search_perf_cache_path(const struct build_id *id, const char *name)
{
	struct build_id_text text = build_id_text(id);
	const char *home = getenv("HOME");
	if (!id->size || !home)
		return NULL;
	return mem_format("%s/.debug/.build-id/%.2s/%s/%s", home, text.hex, text.hex + 2, name);
}

static void look_in_perf_cache(struct hunt *hunt, const char *name)
{
	bool was_guess = hunt->is_guess;
	hunt->is_guess = true;
	look_at(hunt, search_perf_cache_path(&hunt->build_id, name));
	hunt->is_guess = was_guess;
}

static void look_by_build_id(struct hunt *hunt, const char *suffix)
{
	if (!hunt->build_id.size)
		return;
	const struct string_list *folders = &hunt->search->options->debug_dirs;
	struct build_id_text text = build_id_text(&hunt->build_id);
	char *name = mem_format(".build-id/%.2s/%s%s", text.hex, text.hex + 2, suffix);
	struct roots roots;
	list_roots(hunt->search, &roots);
	for (size_t i = 0; i < folders->count; i++)
		look(hunt, "", "%s/%s", folders->items[i], name);
	for (size_t i = 0; i < roots.count; i++)
		look(hunt, roots.items[i], SYSTEM_DEBUG_DIR "/%s", name);
	free(name);
}

static void look_under_any_name(struct hunt *hunt)
{
	struct build_id_index *index = hunt->search->options->debug_files;
	const char *path;
	for (size_t position = 0; index && hunt->build_id.size && !hunt->found &&
				  (path = build_id_index_next(index, &hunt->build_id, &position));)
		look(hunt, "", "%s", path);
}

static void look_on_servers(struct hunt *hunt, enum debuginfod_part part)
{
	if (!hunt->found)
		look_at(hunt,
			debuginfod_fetch(&hunt->build_id, part, &hunt->search->fetch_failure));
}

static bool has_build_id(struct hunt *hunt, const struct elf_image *image)
{
	if (build_id_equal(&hunt->build_id, &image->build_id))
		return true;
	if (!image->build_id.size && elf_image_is_damaged(image))
		note_failure(hunt->search, image->path, ENOEXEC);
	else if (!hunt->is_guess)
		note(&hunt->search->refusal,
		     mem_format("%s was refused: its build id is %s, not %s.", image->path,
				image->build_id.size ? build_id_text(&image->build_id).hex
						     : "missing",
				build_id_text(&hunt->build_id).hex));
	return false;
}

static bool judge_binary(struct hunt *hunt, struct elf_image *image)
{
	if (hunt->build_id.size)
		return has_build_id(hunt, image) &&
		       (!hunt->needs_code || elf_image_has_code(image));
	return !hunt->inode || hunt->inode == hunt->status.st_ino;
}

/* The process may have moved on, so even its own links can lead to other files. */
static void look_at_mapping(struct hunt *hunt, int pid, const struct module_request *request)
{
	const char *wanted = hunt->search->path;
	char path[96];
	struct stat status;
	hunt->is_guess = true;
	snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, request->start,
		 request->end);
	for (int i = 0; i < 2 && !hunt->found; i++) {
		char target[4096];
		ssize_t len = readlink(path, target, sizeof target);
		struct span name = {target, len > 0 ? len : 0};
		span_eat_end(&name, " (deleted)");
		if (span_ends(name, wanted))
			offer_file(hunt, wanted, regular_open(AT_FDCWD, path, 0, &status), &status);
		snprintf(path, sizeof path, "/proc/%d/exe", pid);
	}
	hunt->is_guess = false;
}

static void look_in_process(struct hunt *hunt, const struct module_request *request, bool deleted)
{
	struct search *search = hunt->search;
	char path[96];
	struct stat status;
	snprintf(path, sizeof path, "/proc/%d", search->pid);
	if (stat(path, &status) != 0)
		return;
	search->owner = status.st_uid;

	snprintf(path, sizeof path, "/proc/%d/root", search->pid);
	if (!deleted) {
		int fd = trusted_open(path, search->path, search->owner, &status);
		hunt->is_guess = true;
		offer_file(hunt, search->path, fd, &status);
	}
	look_at_mapping(hunt, search->pid, request);
}

/* Where the recording says that it was. Without a build id, only the inode can tell. */
static void look_at_path(struct hunt *hunt, bool deleted)
{
	struct search *search = hunt->search;
	struct stat status;
	if (hunt->found || (!hunt->build_id.size && search->options->symfs && !search->pid))
		return;
	if (hunt->build_id.size || stat(search->path, &status) != 0 ||
	    (!deleted && (!hunt->inode || hunt->inode == status.st_ino)))
		look(hunt, "", "%s", search->path);
	else
		note(&search->refusal,
		     mem_format("%s was refused: it has been replaced since the program loaded it.",
				search->path));
}

static void look_on_disk(struct hunt *hunt, bool deleted)
{
	struct search *search = hunt->search;
	uint64_t inode = hunt->inode;
	hunt->inode = 0;
	if (search->options->symfs)
		look(hunt, search->options->symfs, "%s", search->path);
	hunt->inode = inode;
	look_at_path(hunt, deleted);
	hunt->inode = 0;
	look_by_name(hunt, search->path, "");
	look_by_build_id(hunt, "");
	look_in_perf_cache(hunt, "elf");
	look_under_any_name(hunt);
}

static struct elf_image *settle(const struct hunt *hunt)
{
	if (hunt->found) {
		hunt->search->build_id = hunt->found->build_id;
		hunt->search->binary_status = hunt->status;
	}
	return hunt->found;
}

struct elf_image *search_binary(struct search *search, const struct module_request *request,
				bool deleted)
{
	struct hunt hunt = {search, judge_binary, .build_id = search->build_id,
			    .inode = request->inode, .needs_code = true};
	struct elf_image *in_memory = NULL;
	search->owner = OWNER_UNKNOWN;
	struct stat status;
	if (request->has_fd && fstat(request->fd, &status) == 0) {
		hunt.is_guess = true;
		offer_file(&hunt, search->path, fcntl(request->fd, F_DUPFD_CLOEXEC, 0), &status);
		hunt.is_guess = false;
	}
	if (hunt.found)
		return settle(&hunt);
	if (search->pid) {
		look_in_process(&hunt, request, deleted);
		if (hunt.found)
			return settle(&hunt);
		in_memory = process_image_read(search->path, search->pid, request->start);
	}
	if (request->former_pid && hunt.build_id.size && !search->options->symfs)
		look_at_mapping(&hunt, request->former_pid, request);
	if (in_memory && !hunt.build_id.size)
		hunt.build_id = in_memory->build_id;
	look_on_disk(&hunt, deleted);
	if (!hunt.found && in_memory &&
	    (!hunt.build_id.size || build_id_equal(&hunt.build_id, &in_memory->build_id))) {
		return settle(&(struct hunt){search, .found = in_memory});
	}
	elf_image_free(in_memory);

	/* An unstripped binary is often filed as a debug file. A true one at least has the names.
	 */
	for (int pass = 0; pass < 2 && hunt.build_id.size; pass++, hunt.needs_code = false) {
		look_by_build_id(&hunt, ".debug");
		look_by_name(&hunt, search->path, ".debug");
		look_by_name(&hunt, search->path, "");
		look_under_any_name(&hunt);
		if (!search->pid)
			look_on_servers(&hunt, pass ? DEBUGINFOD_DEBUG_FILE : DEBUGINFOD_BINARY);
	}
	return settle(&hunt);
}

struct elf_image *search_vdso(struct search *search)
{
	struct hunt hunt = {search, judge_binary, .build_id = search->build_id, .is_guess = true};
	search->owner = OWNER_UNKNOWN;
	offer(&hunt, process_image_of_vdso());
	look_by_name(&hunt, "vdso.so", "");
	look_in_perf_cache(&hunt, "vdso");
	look_under_any_name(&hunt);
	look_by_build_id(&hunt, ".debug");
	return settle(&hunt);
}

static bool judge_debug_file(struct hunt *hunt, struct elf_image *image)
{
	if (hunt->build_id.size && !has_build_id(hunt, image))
		return false;
	if (!elf_image_section(image, ".debug_info") &&
	    (hunt->needs_dwarf || !elf_image_section_of_type(image, SHT_SYMTAB))) {
		if (elf_image_is_damaged(image) && !hunt->is_guess)
			note(&hunt->search->unreadable,
			     mem_format("%s is cut short or damaged.", image->path));
		return false;
	}
	if (hunt->build_id.size ||
	    libdeflate_crc32(0, image->bytes.ptr, image->bytes.len) == hunt->checksum)
		return true;
	note(&hunt->search->refusal,
	     mem_format("%s was refused: its checksum is not the one in the binary's debug link.",
			image->path));
	return false;
}

/* The section holds a file name, padding to four bytes, and the file's CRC-32. */
static void look_by_debug_link(struct hunt *hunt, struct elf_image *binary)
{
	struct span link = elf_image_content(binary, elf_image_section(binary, ".gnu_debuglink"));
	const char *name = elf_string(link, 0);
	if (!name || !*name || link.len < strlen(name) + 1 + sizeof hunt->checksum)
		return;
	memcpy(&hunt->checksum, link.ptr + link.len - sizeof hunt->checksum, sizeof hunt->checksum);

	char *beside =
		mem_format("%.*s/%s", SPAN_ARG(span_folder(span_of(hunt->search->path))), name);
	struct roots roots;
	list_roots(hunt->search, &roots);
	look_by_name(hunt, beside, "");
	look(hunt, "", "%.*s/%s", SPAN_ARG(span_folder(span_of(binary->path))), name);
	for (size_t i = 0; i < roots.count; i++) {
		look(hunt, roots.items[i], "%s", beside);
		look(hunt, roots.items[i], "%.*s/.debug/%s", SPAN_ARG(span_folder(span_of(beside))),
		     name);
		look(hunt, roots.items[i], SYSTEM_DEBUG_DIR "%s", beside);
	}
	free(beside);
}

struct elf_image *search_debug_file(struct search *search, struct elf_image *binary)
{
	struct hunt hunt = {search, judge_debug_file, .build_id = binary->build_id,
			    .needs_dwarf = elf_image_section_of_type(binary, SHT_SYMTAB)};
	look_by_build_id(&hunt, ".debug");
	look_by_debug_link(&hunt, binary);
	if (!hunt.build_id.size)
		return hunt.found;
	look_by_name(&hunt, search->path, ".debug");
	look_by_name(&hunt, search->path, "");
	if (search->options->symfs)
		look(&hunt, search->options->symfs, "%s", search->path);
	hunt.is_guess = true;
	look(&hunt, "", "%s.debug", search->path);
	look_in_perf_cache(&hunt, "debug");
	look_under_any_name(&hunt);
	return hunt.found;
}

struct elf_image *search_servers_for_debug_file(struct search *search, struct elf_image *binary)
{
	struct hunt hunt = {search, judge_debug_file, .build_id = binary->build_id,
			    .needs_dwarf = elf_image_section_of_type(binary, SHT_SYMTAB)};
	look_on_servers(&hunt, DEBUGINFOD_DEBUG_FILE);
	return hunt.found;
}

/* `name` is absolute, or relative to `folder`. */
static void look_in_roots(struct hunt *hunt, struct span folder, const char *name)
{
	struct roots roots;
	list_roots(hunt->search, &roots);
	for (size_t i = 0; i < roots.count; i++) {
		if (name[0] == '/')
			look(hunt, roots.items[i], "%s", name);
		else
			look(hunt, roots.items[i], "%.*s/%s", SPAN_ARG(folder), name);
	}
}

/* GNU's section holds a path and a build id. DWARF 5's has a version and a flag before the path,
 * and a checksum that no build id need match, so that file is taken by its name. */
struct elf_image *search_shared_debug_file(struct search *search, struct elf_image *image)
{
	struct span link = elf_image_content(image, elf_image_section(image, ".gnu_debugaltlink"));
	struct span standard = elf_image_content(image, elf_image_section(image, ".debug_sup"));
	const char *name = link.len ? elf_string(link, 0) : elf_string(standard, 3);
	if (!name)
		return NULL;
	struct hunt hunt = {search, judge_binary,
			    .build_id = build_id_of(span_drop(link, strlen(name) + 1))};
	look_in_roots(&hunt, span_folder(span_of(image->path)), name);
	look_by_build_id(&hunt, ".debug");
	look_by_name(&hunt, name, "");
	look_under_any_name(&hunt);
	look_on_servers(&hunt, DEBUGINFOD_DEBUG_FILE);
	return hunt.found;
}

static bool judge_split_file(struct hunt *hunt, struct elf_image *image)
{
	return hunt->take(hunt->context, image);
}

bool search_split_file(struct search *search, const char *name, const char *folder,
		       const struct elf_image *near,
		       bool (*take)(void *context, struct elf_image *image), void *context)
{
	struct hunt hunt = {search, judge_split_file, .take = take, .context = context};
	const char *base = span_base_name(span_of(name)).ptr;
	look_in_roots(&hunt, span_of(folder ? folder : "."), name);
	if (name[0] != '/')
		look_in_roots(&hunt, span_folder(span_of(search->path)), name);
	look(&hunt, "", "%.*s/%s", SPAN_ARG(span_folder(span_of(near->path))), base);
	look_by_name(&hunt, name, "");
	return hunt.found;
}

void search_release(struct search *search)
{
	free(search->refusal);
	free(search->unreadable);
}
