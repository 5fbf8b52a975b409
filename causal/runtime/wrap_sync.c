/* Locks, condition variables, semaphores, futexes, joins and sleeps. A thread pays before it may
 * wake another, and one that another has woken is excused the time that it waited. */
#include "causal/runtime/runtime.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <sys/syscall.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter and argument lists. */
#define WAKES(name, parameters, arguments)   \
	WRAPPER(int, name, parameters)       \
	{                                    \
		delays_catch_up();           \
		return REAL(name) arguments; \
	}

/* `first` is a statement; `woken` may look at `result`. */
#define WAITS(name, parameters, arguments, first, woken)                     \
	WRAPPER(int, name, parameters)                                       \
	{                                                                    \
		first;                                                       \
		struct wait wait = delays_begin_wait();                      \
		int result = REAL(name) arguments;                           \
		delays_end_wait(&wait, (woken) ? WAIT_WOKEN : WAIT_EXPIRED); \
		return result;                                               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* A lock that is free costs no look at the clock. */
#define UNLESS_FREE(attempt, busy) \
	int attempted = (attempt); \
	if (attempted != (busy))   \
	return attempted

#define LOCKS(name, parameters, arguments, attempt) \
	WAITS(name, parameters, arguments, UNLESS_FREE(attempt, EBUSY), result == 0)
#define BLOCKS(name, parameters, arguments) WAITS(name, parameters, arguments, (void)0, result == 0)
#define WAKES_AND_BLOCKS(name, parameters, arguments) \
	WAITS(name, parameters, arguments, delays_catch_up(), result == 0)
#define SLEEPS(name, parameters, arguments) WAITS(name, parameters, arguments, (void)0, false)

typedef const struct timespec *deadline;

/* clang-format off */
LOCKS(pthread_mutex_lock, (pthread_mutex_t *m), (m), pthread_mutex_trylock(m))
LOCKS(pthread_mutex_timedlock, (pthread_mutex_t *m, deadline t), (m, t), pthread_mutex_trylock(m))
BLOCKS(pthread_mutex_clocklock, (pthread_mutex_t *m, clockid_t c, deadline t), (m, c, t))
WAKES(pthread_mutex_unlock, (pthread_mutex_t *m), (m))

LOCKS(pthread_rwlock_rdlock, (pthread_rwlock_t *l), (l), pthread_rwlock_tryrdlock(l))
LOCKS(pthread_rwlock_wrlock, (pthread_rwlock_t *l), (l), pthread_rwlock_trywrlock(l))
BLOCKS(pthread_rwlock_timedrdlock, (pthread_rwlock_t *l, deadline t), (l, t))
BLOCKS(pthread_rwlock_timedwrlock, (pthread_rwlock_t *l, deadline t), (l, t))
BLOCKS(pthread_rwlock_clockrdlock, (pthread_rwlock_t *l, clockid_t c, deadline t), (l, c, t))
BLOCKS(pthread_rwlock_clockwrlock, (pthread_rwlock_t *l, clockid_t c, deadline t), (l, c, t))
WAKES(pthread_rwlock_unlock, (pthread_rwlock_t *l), (l))

WAKES_AND_BLOCKS(pthread_cond_wait, (pthread_cond_t *v, pthread_mutex_t *m), (v, m))
WAKES_AND_BLOCKS(pthread_cond_timedwait, (pthread_cond_t *v, pthread_mutex_t *m, deadline t),
		 (v, m, t))
WAKES_AND_BLOCKS(pthread_cond_clockwait,
		 (pthread_cond_t *v, pthread_mutex_t *m, clockid_t c, deadline t), (v, m, c, t))
WAKES(pthread_cond_signal, (pthread_cond_t *v), (v))
WAKES(pthread_cond_broadcast, (pthread_cond_t *v), (v))

WAITS(pthread_barrier_wait, (pthread_barrier_t *b), (b), delays_catch_up(), true)

BLOCKS(pthread_join, (pthread_t thread, void **value), (thread, value))
BLOCKS(pthread_timedjoin_np, (pthread_t thread, void **value, deadline t), (thread, value, t))
BLOCKS(pthread_clockjoin_np, (pthread_t thread, void **value, clockid_t c, deadline t),
       (thread, value, c, t))

BLOCKS(sem_wait, (sem_t *s), (s))
BLOCKS(sem_timedwait, (sem_t *s, deadline t), (s, t))
BLOCKS(sem_clockwait, (sem_t *s, clockid_t c, deadline t), (s, c, t))
WAKES(sem_post, (sem_t *s), (s))

_Static_assert(thrd_success == 0, "C11's calls succeed as POSIX's do");
BLOCKS(mtx_lock, (mtx_t *m), (m))
BLOCKS(mtx_timedlock, (mtx_t *m, deadline t), (m, t))
WAKES(mtx_unlock, (mtx_t *m), (m))
WAKES_AND_BLOCKS(cnd_wait, (cnd_t *v, mtx_t *m), (v, m))
WAKES_AND_BLOCKS(cnd_timedwait, (cnd_t *v, mtx_t *m, deadline t), (v, m, t))
WAKES(cnd_signal, (cnd_t *v), (v))
WAKES(cnd_broadcast, (cnd_t *v), (v))
BLOCKS(thrd_join, (thrd_t thread, int *value), (thread, value))

SLEEPS(nanosleep, (deadline t, struct timespec *left), (t, left))
SLEEPS(clock_nanosleep, (clockid_t c, int flags, deadline t, struct timespec *left),
       (c, flags, t, left))
SLEEPS(thrd_sleep, (deadline t, struct timespec *left), (t, left))
SLEEPS(usleep, (useconds_t length), (length))
SLEEPS(sleep, (unsigned length), (length))
/* clang-format on */

static bool futex_waits(long operation)
{
	int command = (int)operation & FUTEX_CMD_MASK;
	return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
	       command == FUTEX_WAIT_REQUEUE_PI;
}

/* Rust's standard library, parking_lot and C++20's atomic waits all come through here. */
WRAPPER(long, syscall, (long number, ...))
{
	long a[6];
	va_list arguments;
	va_start(arguments, number);
	for (size_t i = 0; i < 6; i++)
		a[i] = va_arg(arguments, long);
	va_end(arguments);

	struct wait wait = {0};
	if (number == SYS_futex && futex_waits(a[1]))
		wait = delays_begin_wait();
	else if (number == SYS_futex)
		delays_catch_up();
	long result = REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
	delays_end_wait(&wait, result == 0 ? WAIT_WOKEN : WAIT_EXPIRED);
	return result;
}
