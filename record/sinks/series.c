#include "record/sinks/series.h"

#include <dirent.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MIN_DIGITS 3
/* Anything higher is a date or the like, in a name that the user gave. */
#define MAX_NUMBER 9999999

struct name_parts {
	struct span folder, stem, extension;
};

struct numbers {
	unsigned *items;
	size_t count;
	size_t capacity;
};

static struct name_parts split(const char *path)
{
	struct span name = span_base_name(span_of(path));
	size_t dot = span_find_last_char(name, '.');
	struct span extension = span_drop(name, dot ? dot : SPAN_NONE);
	return (struct name_parts){{path, strlen(path) - name.len},
				   span_take(name, name.len - extension.len),
				   extension};
}

char *series_path(const char *base_path, unsigned number)
{
	struct name_parts parts = split(base_path);
	return mem_format("%.*s%.*s.%0*u%.*s", SPAN_ARG(parts.folder), SPAN_ARG(parts.stem),
			  MIN_DIGITS, number, SPAN_ARG(parts.extension));
}

static bool eat_span(struct span *text, struct span prefix)
{
	if (text->len < prefix.len ||
	    (prefix.len && memcmp(text->ptr, prefix.ptr, prefix.len) != 0))
		return false;
	*text = span_drop(*text, prefix.len);
	return true;
}

/* 0 unless the name is one of the series, or that followed by ".partial". */
static unsigned number_in(struct span name, struct name_parts parts)
{
	uint64_t number;
	span_eat_end(&name, ".partial");
	if (!eat_span(&name, parts.stem) || !span_eat(&name, "."))
		return 0;
	struct span digits = span_take(name, span_find_char(name, '.'));
	name = span_drop(name, digits.len);
	return digits.len >= MIN_DIGITS && span_to_u64(digits, &number) && number <= MAX_NUMBER &&
			       eat_span(&name, parts.extension) && !name.len
		       ? (unsigned)number
		       : 0;
}

static int highest_first(const void *left, const void *right)
{
	unsigned a = *(const unsigned *)left, b = *(const unsigned *)right;
	return (a < b) - (a > b);
}

static struct numbers list(const char *base_path)
{
	struct name_parts parts = split(base_path);
	struct numbers numbers = {0};
	char *path = mem_format("%.*s.", SPAN_ARG(parts.folder));
	DIR *folder = opendir(path);
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		unsigned number = number_in(span_of(entry->d_name), parts);
		if (number)
			ARRAY_PUSH(&numbers, number);
	}
	if (folder)
		closedir(folder);
	free(path);
	mem_sort(numbers.items, numbers.count, sizeof *numbers.items, highest_first);
	return numbers;
}

unsigned series_last_number(const char *base_path)
{
	struct numbers numbers = list(base_path);
	unsigned last = numbers.count ? numbers.items[0] : 0;
	free(numbers.items);
	return last;
}

static bool is_beyond(struct retention held, struct retention limits)
{
	return (limits.count && held.count > limits.count) ||
	       (limits.age_ns && held.age_ns > limits.age_ns) ||
	       (limits.bytes && held.bytes > limits.bytes);
}

void series_prune(const char *base_path, unsigned newest, struct retention limits)
{
	if (!limits.count && !limits.age_ns && !limits.bytes)
		return;
	struct numbers numbers = list(base_path);
	struct retention held = {0};
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	for (size_t i = 0; i < numbers.count; i++) {
		if (numbers.items[i] > newest)
			continue;
		char *path = series_path(base_path, numbers.items[i]);
		struct stat status;
		bool is_new = !i || numbers.items[i] != numbers.items[i - 1];
		if (is_new && lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
			double age_ns = 1e9 * (double)(now.tv_sec - status.st_mtim.tv_sec) +
					(double)(now.tv_nsec - status.st_mtim.tv_nsec);
			held.count++;
			held.bytes += (uint64_t)status.st_size;
			held.age_ns = age_ns > 0 && age_ns < 0x1p63 ? (uint64_t)age_ns : 0;
			if (held.count > 1 && is_beyond(held, limits))
				unlink(path);
		}
		free(path);
	}
	free(numbers.items);
}
