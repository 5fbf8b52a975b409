#include "record/runtime/preload/follow.h"

#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"
#include "record/runtime/writer.h"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define CHANNEL CHANNEL_VARIABLE "="
#define SANITIZER "ASAN_OPTIONS="
#define ANY_ORDER "verify_asan_link_order=0"
#define MAX_SETTING_BYTES 4096
/* A new environment is made on the stack, which may be small. */
#define MAX_SETTINGS 1024

#pragma weak environ

static struct follow_hooks hooks;
static bool is_connected, has_filter;
static char own_preload[MAX_SETTING_BYTES], own_channel[128];

/* gcc's ASan refuses to start behind another library, lest that hide its malloc(). The recorder
 * sets ASAN_OPTIONS too, but scripts replace that. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return ANY_ORDER;
}

static void keep_setting(char *into, size_t size, const char *prefix, const char *enders)
{
	const char *setting = environ[raw_find_setting(environ, prefix)];
	for (size_t i = 0; setting && setting[i] && i + 1 < size; i++) {
		if (setting[i] == enders[0] || setting[i] == enders[1])
			break;
		into[i] = setting[i];
	}
}

/* The array is replaced and not changed: Go finds the auxiliary vector by walking to its end. */
void follow_hide_settings(void)
{
	if (!is_connected)
		return;
	size_t mark = raw_find_setting(environ, CHANNEL_HIDING_MARK), count = mark, kept = mark;
	while (environ[count])
		count++;
	char **shorter = count > mark ? raw_allocate(count * sizeof *shorter) : NULL;
	if (!shorter)
		return;
	memcpy(shorter, environ, mark * sizeof *shorter);
	for (size_t i = mark + 1; i < count; i++)
		if (!raw_after(environ[i], PRELOAD) && !raw_after(environ[i], CHANNEL) &&
		    !raw_after(environ[i], SANITIZER))
			shorter[kept++] = environ[i];
	environ = shorter;
}

static bool can_see_library(void)
{
	return *own_preload &&
	       RAW(SYS_faccessat, AT_FDCWD, own_preload + sizeof PRELOAD - 1, R_OK) == 0;
}

/* system() and popen() start programs behind our back, with this very environment. */
void follow_check_library(void)
{
	char *setting = follow_is_active() && !writer_is_borrowed() && environ
				? environ[raw_find_setting(environ, PRELOAD)]
				: NULL;
	const char *others = setting ? raw_after(setting, own_preload) : NULL;
	if (!others || (*others && *others != ':') || can_see_library())
		return;
	char *shorter = raw_allocate(strlen(setting) + 1);
	if (!shorter)
		return;
	memcpy(shorter, PRELOAD, sizeof PRELOAD - 1);
	memcpy(shorter + sizeof PRELOAD - 1, others, strlen(others) + 1);
	environ[raw_find_setting(environ, PRELOAD)] = shorter;
}

void follow_after_fork(void)
{
	if (follow_is_active())
		writer_note_fork();
	if (hooks.after_fork)
		hooks.after_fork();
}

static void call_in_children(void (*handler)(void))
{
	void *found = lookup_next("__register_atfork");
	found = found ? found : lookup_next("pthread_atfork");
	if (found)
		((int (*)(void *, void *, void (*)(void), void *))found)(NULL, NULL, handler, NULL);
}

struct channel *follow_start(const struct follow_hooks *wanted)
{
	raw_use_clock(lookup_clock());
	struct channel *channel = writer_connect(&environ ? environ : NULL);
	if (!channel)
		return NULL;
	keep_setting(own_preload, sizeof own_preload, PRELOAD, ": ");
	keep_setting(own_channel, sizeof own_channel, CHANNEL, "\0");
	if (wanted)
		hooks = *wanted;
	is_connected = true;
	call_in_children(follow_after_fork);
	follow_hide_settings();
	return channel;
}

const struct follow_hooks *follow_hooks(void)
{
	return &hooks;
}

bool follow_is_active(void)
{
	return is_connected && !has_filter;
}

void follow_stop_for_filter(void)
{
	if (!hooks.before_filter || !follow_is_active() || writer_is_borrowed())
		return;
	hooks.before_filter();
	has_filter = true;
}

/* Starting programs */

struct launch {
	enum {
		BY_PATH,
		BY_SEARCH,
		BY_DESCRIPTOR,
		SPAWN_BY_PATH,
		SPAWN_BY_SEARCH
	} way;
	const char *program;
	char *const *arguments, *const *environment;
	int fd;
	pid_t *child;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

static int start_as_asked(const struct launch *launch, char *const *environment)
{
	if (launch->way == BY_PATH)
		return NEXT(execve)(launch->program, launch->arguments, environment);
	if (launch->way == BY_SEARCH)
		return NEXT(execvpe)(launch->program, launch->arguments, environment);
	if (launch->way == BY_DESCRIPTOR)
		return NEXT(fexecve)(launch->fd, launch->arguments, environment);
	return (launch->way == SPAWN_BY_PATH ? NEXT(posix_spawn) : NEXT(posix_spawnp))(
		launch->child, launch->program, launch->actions, launch->attributes,
		launch->arguments, environment);
}

static bool is_32_bit(const char *path)
{
	unsigned char header[EI_NIDENT] = {0};
	long fd = RAW(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd >= 0) {
		RAW(SYS_pread64, fd, header, sizeof header);
		RAW(SYS_close, fd);
	}
	return !memcmp(header, ELFMAG, SELFMAG) && header[EI_CLASS] == ELFCLASS32;
}

/* The loader complains on stderr of a library that it cannot preload. */
static bool can_enter(const struct launch *launch)
{
	return !has_filter && writer_is_open() && can_see_library() &&
	       (launch->way == BY_DESCRIPTOR || !is_32_bit(launch->program));
}

/* Puts us back into an environment that was made afresh, or takes us out where we cannot go. */
static int start_with_us(const struct launch *launch)
{
	static char *const empty[] = {NULL};
	char *const *given = launch->environment ? launch->environment : empty;
	size_t count = 0, at = raw_find_setting(given, PRELOAD);
	while (given[count])
		count++;
	const char *others = given[at] ? raw_after(given[at], own_preload) : NULL;
	bool has_us = others && (!*others || *others == ':'), wants_us = can_enter(launch);
	bool has_channel = given[raw_find_setting(given, CHANNEL)];
	/* Another recorder, started by the command, has put its own channel there. */
	bool is_ours = !has_channel || given[raw_find_setting(given, own_channel)];
	if (!is_connected || !is_ours || count > MAX_SETTINGS ||
	    (wants_us ? has_us && has_channel : !has_us))
		return start_as_asked(launch, launch->environment);

	const char **changed = __builtin_alloca((count + 5) * sizeof *changed);
	memcpy(changed, given, count * sizeof *changed);
	if (given[at] && has_us != wants_us) {
		const char *head = wants_us ? own_preload : PRELOAD;
		const char *tail = wants_us ? given[at] + sizeof PRELOAD - 1 : others;
		size_t length = strlen(head);
		char *joined = __builtin_alloca(length + strlen(tail) + 2);
		memcpy(joined, head, length + 1);
		joined[length] = ':';
		memcpy(joined + length + wants_us, tail, strlen(tail) + 1);
		changed[at] = joined;
	}
	if (wants_us && (!given[at] || !has_channel)) {
		changed[count++] = CHANNEL_HIDING_MARK;
		if (!given[raw_find_setting(given, SANITIZER)])
			changed[count++] = SANITIZER ANY_ORDER;
		if (!given[at])
			changed[count++] = own_preload;
		if (!has_channel)
			changed[count++] = own_channel;
	}
	changed[count] = NULL;
	return start_as_asked(launch, (char *const *)changed);
}

static int execute(struct launch launch)
{
	if (!follow_is_active())
		return start_with_us(&launch);
	bool is_own = !writer_is_borrowed();
	if (is_own && hooks.before_exec)
		hooks.before_exec();
	uint64_t pid = (uint64_t)RAW(SYS_getpid);
	bool is_named = launch.way != BY_DESCRIPTOR;
	bool may_start = launch.way != BY_PATH || RAW(SYS_faccessat, AT_FDCWD, launch.program) == 0;
	if (may_start)
		writer_send(CHANNEL_EXEC, pid, is_named ? launch.program : "a program");
	int result = start_with_us(&launch);
	if (may_start)
		writer_send(CHANNEL_EXEC_FAILED, pid, NULL);
	if (is_own && hooks.after_failed_exec)
		hooks.after_failed_exec();
	return result;
}

static int spawn(struct launch launch)
{
	if (!follow_is_active())
		return start_with_us(&launch);
	pid_t child = 0;
	launch.child = launch.child ? launch.child : &child;
	int failure = start_with_us(&launch);
	if (!failure)
		writer_send(CHANNEL_SPAWNED, (uint64_t)*launch.child, launch.program);
	return failure;
}

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	return execute((struct launch){BY_PATH, path, argv, envp});
}

EXPORT int execv(const char *path, char *const argv[])
{
	return execute((struct launch){BY_PATH, path, argv, environ});
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return execute((struct launch){BY_SEARCH, file, argv, envp});
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return execute((struct launch){BY_SEARCH, file, argv, environ});
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	return execute((struct launch){BY_DESCRIPTOR, NULL, argv, envp, fd});
}

/* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): freestanding, it overlooks va_start. */
static int execute_listed(struct launch launch, bool has_environment, const char *first,
			  va_list rest)
{
	va_list counted;
	va_copy(counted, rest);
	size_t count = 1;
	for (const char *argument = first; argument; argument = va_arg(counted, const char *))
		count++;
	va_end(counted);
	const char **arguments = __builtin_alloca(count * sizeof *arguments);
	arguments[0] = first;
	for (size_t i = 1; i < count; i++)
		arguments[i] = va_arg(rest, const char *);
	launch.arguments = (char *const *)arguments;
	launch.environment = has_environment ? va_arg(rest, char *const *) : environ;
	return execute(launch);
}
/* NOLINTEND(clang-analyzer-valist.Uninitialized) */

/* NOLINTBEGIN(bugprone-macro-parentheses): `program` names a parameter. */
#define EXECUTE_LISTED(name, way, program, has_environment)                                        \
	EXPORT int name(const char *program, const char *arg, ...)                                 \
	{                                                                                          \
		va_list rest;                                                                      \
		va_start(rest, arg);                                                               \
		int result =                                                                       \
			execute_listed((struct launch){way, program}, has_environment, arg, rest); \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

EXECUTE_LISTED(execl, BY_PATH, path, false)
EXECUTE_LISTED(execle, BY_PATH, path, true)
EXECUTE_LISTED(execlp, BY_SEARCH, file, false)

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
		       const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
	return spawn((struct launch){SPAWN_BY_PATH, path, argv, envp, 0, pid, file_actions, attrp});
}

EXPORT int posix_spawnp(pid_t *pid, const char *file,
			const posix_spawn_file_actions_t *file_actions,
			const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
	return spawn(
		(struct launch){SPAWN_BY_SEARCH, file, argv, envp, 0, pid, file_actions, attrp});
}
