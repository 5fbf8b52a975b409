/* The calls by which a process enters a sandbox. After most of them, the programs that it starts
 * could not find the channel by its path. */
#include "record/runtime/preload/follow.h"
#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"
#include "record/runtime/writer.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ARGUMENT_COUNT 6
#define HIDING_FLAGS (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS)
#define CALL_CLONE3 435
#define CALL_LANDLOCK_RESTRICT_SELF 446

static void keep_way_if(bool is_needed)
{
	if (is_needed && follow_is_active())
		writer_keep_way_open();
}

static bool is_other(long id, long call_for_own)
{
	return (int)id != -1 && follow_is_active() && (uid_t)id != (uid_t)RAW(call_for_own);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists come in their own. */
#define WRAP(name, parameters, arguments, is_needed) \
	EXPORT int name parameters                   \
	{                                            \
		bool is_change = is_needed;          \
		keep_way_if(is_change);              \
		int result = NEXT(name) arguments;   \
		if (is_change)                       \
			follow_check_library();      \
		return result;                       \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP(unshare, (int flags), (flags), flags &HIDING_FLAGS)
WRAP(setns, (int fd, int nstype), (fd, nstype), true)
WRAP(chroot, (const char *path), (path), true)
WRAP(setuid, (uid_t uid), (uid), is_other(uid, SYS_geteuid))
WRAP(seteuid, (uid_t uid), (uid), is_other(uid, SYS_geteuid))
WRAP(setreuid, (uid_t ruid, uid_t euid), (ruid, euid), is_other(euid, SYS_geteuid))
WRAP(setresuid, (uid_t ruid, uid_t euid, uid_t suid), (ruid, euid, suid),
     is_other(euid, SYS_geteuid))
WRAP(setgid, (gid_t gid), (gid), is_other(gid, SYS_getegid))
WRAP(setegid, (gid_t gid), (gid), is_other(gid, SYS_getegid))
WRAP(setregid, (gid_t rgid, gid_t egid), (rgid, egid), is_other(egid, SYS_getegid))
WRAP(setresgid, (gid_t rgid, gid_t egid, gid_t sgid), (rgid, egid, sgid),
     is_other(egid, SYS_getegid))

EXPORT int clone(int (*fn)(void *), void *child_stack, int flags, void *arg, ...)
{
	va_list rest;
	va_start(rest, arg);
	void *parent_tid = va_arg(rest, void *), *tls = va_arg(rest, void *);
	void *child_tid = va_arg(rest, void *);
	va_end(rest);
	keep_way_if(flags & HIDING_FLAGS);
	return NEXT(clone)(fn, child_stack, flags, arg, parent_tid, tls, child_tid);
}

static void before_prctl(long option)
{
	if (option == PR_SET_SECCOMP)
		follow_stop_for_filter();
	keep_way_if(option == PR_CAPBSET_DROP);
}

EXPORT int prctl(int option, ...)
{
	va_list rest;
	va_start(rest, option);
	long a = va_arg(rest, long), b = va_arg(rest, long), c = va_arg(rest, long);
	long d = va_arg(rest, long);
	va_end(rest);
	before_prctl(option);
	return NEXT(prctl)(option, a, b, c, d);
}

static void before_call(long number, const long *arguments)
{
	/* Libraries find out what the kernel can do by asking it for no filter at all. */
	if (number == SYS_seccomp && (int)arguments[0] == SECCOMP_SET_MODE_FILTER && arguments[2])
		follow_stop_for_filter();
	if (number == SYS_prctl)
		before_prctl((int)arguments[0]);
	keep_way_if(
		((number == SYS_clone || number == SYS_unshare) && arguments[0] & HIDING_FLAGS) ||
		number == CALL_CLONE3 || number == SYS_setns || number == SYS_pivot_root ||
		number == SYS_capset || number == CALL_LANDLOCK_RESTRICT_SELF);
}

EXPORT long syscall(long sysno, ...)
{
	long a[ARGUMENT_COUNT], result;
	va_list rest;
	va_start(rest, sysno);
	for (int i = 0; i < ARGUMENT_COUNT; i++)
		a[i] = va_arg(rest, long); /* NOLINT(clang-analyzer-valist.Uninitialized) */
	va_end(rest);
	before_call(sysno, a);
	const struct follow_hooks *hooks = follow_hooks();
	if (hooks->takes_call && hooks->takes_call(sysno, a, &result))
		return raw_failed(result) ? lookup_fail((int)-result) : result;
	result = NEXT(syscall)(sysno, a[0], a[1], a[2], a[3], a[4], a[5]);
	if (!result && sysno == SYS_clone && !(a[0] & CLONE_VM))
		follow_after_fork();
	return result;
}
