#include "symbols/search/by_build_id.h"

#include "symbols/elf/elf_image.h"
#include "symbols/search/trusted_open.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

/* Someone will name their home folder. Files near the top are seen first. */
#define MAX_ENTRIES 100000

struct indexed_file {
	struct build_id id;
	char *path;
};

struct build_id_index {
	const struct string_list *folders;
	pthread_mutex_t lock;
	bool is_read;
	ARRAY(struct indexed_file) files;
	ARRAY(char *) queue; /* of folders */
	size_t entry_count;
};

struct build_id_index *build_id_index_new(const struct string_list *folders)
{
	struct build_id_index *index = mem_zalloc(1, sizeof *index);
	index->folders = folders;
	pthread_mutex_init(&index->lock, NULL);
	return index;
}

void build_id_index_free(struct build_id_index *index)
{
	if (!index)
		return;
	for (size_t i = 0; i < index->files.count; i++)
		free(index->files.items[i].path);
	free(index->files.items);
	pthread_mutex_destroy(&index->lock);
	free(index);
}

static struct build_id build_id_at(const char *path)
{
	struct stat status;
	struct build_id id = {0};
	int fd = trusted_open("", path, OWNER_UNKNOWN, &status);
	if (fd < 0)
		return id;
	Elf32_Ehdr header;
	/* A build folder is mostly object files, which have no id. */
	if (pread(fd, &header, sizeof header, 0) == sizeof header &&
	    memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type != ET_REL) {
		struct elf_image *image = elf_image_map(path, fd, status.st_size);
		if (image)
			id = image->build_id;
		elf_image_free(image);
	}
	close(fd);
	return id;
}

static void read_folder(struct build_id_index *index, const char *path)
{
	DIR *folder = opendir(path);
	if (!folder)
		return;
	for (struct dirent *entry; index->entry_count < MAX_ENTRIES && (entry = readdir(folder));) {
		struct span name = span_of(entry->d_name);
		if (span_is(name, ".") || span_is(name, "..") || span_is(name, ".git"))
			continue;
		index->entry_count++;
		char *inner = mem_format("%s/%s", path, entry->d_name);
		struct stat status;
		if (entry->d_type == DT_DIR ||
		    (entry->d_type == DT_UNKNOWN && lstat(inner, &status) == 0 &&
		     S_ISDIR(status.st_mode))) {
			ARRAY_PUSH(&index->queue, inner);
			continue;
		}
		struct indexed_file file = {build_id_at(inner), inner};
		if (file.id.size)
			ARRAY_PUSH(&index->files, file);
		else
			free(inner);
	}
	closedir(folder);
}

static void read_folders(struct build_id_index *index)
{
	for (size_t i = 0; i < index->folders->count; i++)
		ARRAY_PUSH(&index->queue, mem_strdup(index->folders->items[i]));
	for (size_t i = 0; i < index->queue.count; i++) {
		read_folder(index, index->queue.items[i]);
		free(index->queue.items[i]);
	}
	free(index->queue.items);
	index->is_read = true;
}

const char *build_id_index_next(struct build_id_index *index, const struct build_id *id,
				size_t *position)
{
	pthread_mutex_lock(&index->lock);
	if (!index->is_read)
		read_folders(index);
	pthread_mutex_unlock(&index->lock);
	while (*position < index->files.count) {
		const struct indexed_file *file = &index->files.items[(*position)++];
		if (build_id_equal(&file->id, id))
			return file->path;
	}
	return NULL;
}
