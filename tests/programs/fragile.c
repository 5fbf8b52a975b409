/* fragile SECONDS: goes in and out of the system calls that a stop can break, and sends itself
 * signals. It prints whatever does not behave as it does unprofiled, and then fails. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition)

static double seconds;
static _Atomic int failures;
static volatile sig_atomic_t handled;

static void expect(int holds, const char *what)
{
	if (!holds && failures++ < 10)
		fprintf(stderr, "fragile: not so: %s (errno %d)\n", what, errno);
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *echo(void *socket_fd)
{
	int fd = *(int *)socket_fd, poller = epoll_create1(0);
	struct epoll_event event = {.events = EPOLLIN};
	epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
	for (char byte;;) {
		EXPECT(epoll_wait(poller, &event, 1, -1) == 1);
		EXPECT(read(fd, &byte, 1) == 1);
		EXPECT(write(fd, &byte, 1) == 1);
	}
	return NULL;
}

static void *take_naps(void *unused)
{
	sigset_t none;
	sigemptyset(&none);
	for (const struct timespec nap = {0, 50000};;) {
		double before = now();
		EXPECT(sigtimedwait(&none, NULL, &nap) == -1 && errno == EAGAIN);
		EXPECT(nanosleep(&nap, NULL) == 0);
		EXPECT(now() - before >= 2 * 50e-6);
	}
	return unused;
}

static void *read_much(void *unused)
{
	static char bytes[4 << 20];
	for (int zero = open("/dev/zero", O_RDONLY);; usleep(2000)) {
		EXPECT(read(zero, bytes, sizeof bytes) == sizeof bytes);
		EXPECT(getrandom(bytes, sizeof bytes / 8, 0) == sizeof bytes / 8);
	}
	return unused;
}

static void count_signal(int number)
{
	handled += number == SIGUSR1;
}

int main(int argc, char **argv)
{
	seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
	static int fds[2];
	struct timeval patience = {60, 0};
	socketpair(AF_UNIX, SOCK_STREAM, 0, fds);
	setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	signal(SIGUSR1, count_signal);
	pthread_t thread;
	pthread_create(&thread, NULL, echo, &fds[1]);
	pthread_create(&thread, NULL, read_much, NULL);
	pthread_create(&thread, NULL, take_naps, NULL);

	char byte = 0;
	for (double end = now() + seconds; now() < end;) {
		EXPECT(write(fds[0], &byte, 1) == 1);
		EXPECT(read(fds[0], &byte, 1) == 1);
		handled = 0;
		raise(SIGUSR1);
		EXPECT(handled == 1);
		/* Being ignored, this wakes nobody, unless the thread is attached to. */
		pthread_kill(thread, SIGWINCH);
	}
	return failures != 0;
}
