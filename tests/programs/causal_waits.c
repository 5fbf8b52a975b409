/* Checks, for each way to wait, that the waker pays first and the sleeper is excused, and that
 * nothing else is. Prints each name as it passes. See causal_probe.h. */
#define _GNU_SOURCE
#include "causal_probe.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <threads.h>
#include <unistd.h>

#define DEBT_MS 30

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static mtx_t c11_mutex;
static sem_t semaphore;
static int word, pipe_fds[2], sockets[2], event_fd, epoll_fd;
static sigset_t user_signal;
static pthread_t sleeper;

static void require(bool holds)
{
	if (!holds)
		abort();
}

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The main thread holds what needs holding, a second thread waits, and the main thread wakes it. */
#define WAY(name, hold, wait, wake)               \
	static void hold_##name(void)             \
	{                                         \
		hold;                             \
	}                                         \
	static void *await_##name(void *woken_at) \
	{                                         \
		wait;                             \
		*(double *)woken_at = now_ms();   \
		return NULL;                      \
	}                                         \
	static void wake_##name(void)             \
	{                                         \
		wake;                             \
	}

static void take(int fd)
{
	uint64_t value;
	require(read(fd, &value, sizeof value) == sizeof value);
}

static void give(int fd)
{
	uint64_t value = 1;
	require(write(fd, &value, sizeof value) == sizeof value);
}

static void fill(int fd)
{
	fcntl(fd, F_SETFL, O_NONBLOCK);
	while (write(fd, &(uint64_t){1}, sizeof(uint64_t)) > 0)
		continue;
	fcntl(fd, F_SETFL, 0);
}

static void drain(int fd)
{
	static char bytes[1 << 20];
	require(read(fd, bytes, sizeof bytes) > 0);
}

/* clang-format off */
WAY(mutex, pthread_mutex_lock(&mutex),
    (pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex)), pthread_mutex_unlock(&mutex))
WAY(rwlock, pthread_rwlock_wrlock(&rwlock),
    (pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock)),
    pthread_rwlock_unlock(&rwlock))
WAY(condition, ,
    (pthread_mutex_lock(&mutex), pthread_cond_wait(&condition, &mutex),
     pthread_mutex_unlock(&mutex)),
    pthread_cond_signal(&condition))
WAY(barrier, , pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier))
WAY(c11, mtx_lock(&c11_mutex), (mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex)),
    mtx_unlock(&c11_mutex))
WAY(semaphore, , sem_wait(&semaphore), sem_post(&semaphore))
WAY(futex, , syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL),
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))
WAY(pipe, , take(pipe_fds[0]), give(pipe_fds[1]))
WAY(socketpair, , take(sockets[0]), give(sockets[1]))
WAY(eventfd, , take(event_fd), eventfd_write(event_fd, 1))
WAY(poll, , (poll(&(struct pollfd){pipe_fds[0], POLLIN, 0}, 1, -1), take(pipe_fds[0])),
    give(pipe_fds[1]))
WAY(epoll, , (epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1), take(event_fd)),
    give(event_fd))
WAY(full_pipe, fill(pipe_fds[1]), give(pipe_fds[1]), drain(pipe_fds[0]))
WAY(full_socket, fill(sockets[1]), give(sockets[1]), drain(sockets[0]))
WAY(signal, , sigwaitinfo(&user_signal, NULL), pthread_kill(sleeper, SIGUSR1))
/* clang-format on */

static void check_way(const char *name, void (*hold)(void), void *(*wait)(void *),
		      void (*wake)(void))
{
	double woken_at = 0;
	hold();
	require(pthread_create(&sleeper, NULL, wait, &woken_at) == 0);
	probe_await_sleepers();
	double start = now_ms();
	probe_add_debts(DEBT_MS);
	wake();
	double paid_ms = now_ms() - start;
	pthread_join(sleeper, NULL);
	require(paid_ms > DEBT_MS - 1 && woken_at - start > DEBT_MS - 1);
	puts(name);
}

#define CHECK_WAY(name) check_way(#name, hold_##name, await_##name, wake_##name)

static void *save_and_end(void *unused)
{
	probe_await_sleepers();
	probe_add_debts(0);
	return unused;
}

static void check_join(void)
{
	pthread_t thread;
	require(pthread_create(&thread, NULL, save_and_end, NULL) == 0);
	pthread_join(thread, NULL);
	puts("join");
}

static void sleep_plainly(void)
{
	usleep(2000 * DEBT_MS);
}

static void time_out(void)
{
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 2000000 * DEBT_MS});
}

static void await_timer(void)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, 0);
	timerfd_settime(fd, 0, &(struct itimerspec){.it_value = {0, 2000000 * DEBT_MS}}, NULL);
	poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
}

static void check_not_excused(const char *name, void (*wait)(void))
{
	double start = now_ms();
	probe_add_debts(DEBT_MS);
	wait();
	require(now_ms() - start > 3 * DEBT_MS - 1);
	puts(name);
}

int main(void)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	alarm(60);
	check_not_excused("sleep", sleep_plainly);
	check_not_excused("timeout", time_out);
	check_not_excused("timer", await_timer);

	sigaddset(&user_signal, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &user_signal, NULL);
	pthread_barrier_init(&barrier, NULL, 2);
	mtx_init(&c11_mutex, mtx_plain);
	sem_init(&semaphore, 0, 0);
	event_fd = eventfd(0, 0);
	epoll_fd = epoll_create1(0);
	require(pipe(pipe_fds) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, event_fd, &(struct epoll_event){EPOLLIN});
	CHECK_WAY(mutex);
	CHECK_WAY(rwlock);
	CHECK_WAY(condition);
	CHECK_WAY(barrier);
	CHECK_WAY(c11);
	CHECK_WAY(semaphore);
	CHECK_WAY(futex);
	CHECK_WAY(pipe);
	CHECK_WAY(socketpair);
	CHECK_WAY(eventfd);
	CHECK_WAY(poll);
	CHECK_WAY(epoll);
	CHECK_WAY(full_pipe);
	CHECK_WAY(full_socket);
	CHECK_WAY(signal);
	check_join();
	return 0;
}
