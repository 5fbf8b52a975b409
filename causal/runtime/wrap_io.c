/* Wake-ups through pipes, eventfds, socket pairs and signals, as event loops use them.
 *
 * A write to such a channel is noted with its time. A wait that ends with input was ended by one
 * of our threads if the channel was written meanwhile; otherwise the input came from outside. In
 * the same way, a read ends the wait of a writer that found the channel full. */
#include "causal/runtime/runtime.h"

#include <errno.h>
#include <sys/stat.h>

#define KNOWN_DESCRIPTORS 1024
#define CHANNEL_BITS 8
#define CHANNELS (1u << CHANNEL_BITS)
/* What a descriptor is, is asked again after this, since it may have been closed and reused. */
#define KNOWN_FOR_NS 10000000u
#define LONGEST_FREE_WRITE_NS 100000u

enum channel {
	CHANNEL_NONE,	 /* a file or a device */
	CHANNEL_OUTSIDE, /* a standard stream, or a socket to another process */
	CHANNEL_ANY,	 /* stands for all below, for poll() and its kin */
	CHANNEL_SIGNAL,
	CHANNEL_EVENT, /* eventfds share an inode */
	CHANNEL_PAIR,  /* the ends of a socket pair do not */
	CHANNEL_FIRST_PIPE,
};

static _Atomic uint64_t written_ns[CHANNELS], read_ns[CHANNELS];
/* Since the last poll, a thread has done something that makes one of our descriptors ready. */
static atomic_bool made_ready;
/* The time of asking, with the channel in its low bits. */
static _Atomic uint64_t known[KNOWN_DESCRIPTORS];

static bool is_own_socket(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == getpid();
}

static unsigned ask_channel(int fd)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return CHANNEL_NONE;
	switch (status.st_mode & S_IFMT) {
	case S_IFIFO:
		if (fd <= STDERR_FILENO)
			return CHANNEL_OUTSIDE;
		return CHANNEL_FIRST_PIPE + status.st_ino % (CHANNELS - CHANNEL_FIRST_PIPE);
	case S_IFSOCK:
		return is_own_socket(fd) ? CHANNEL_PAIR : CHANNEL_OUTSIDE;
	case 0: /* an anonymous inode */
		return CHANNEL_EVENT;
	default:
		return CHANNEL_NONE;
	}
}

static unsigned channel_of(int fd, uint64_t now_ns)
{
	bool has_entry = fd >= 0 && fd < KNOWN_DESCRIPTORS;
	uint64_t entry = has_entry ? known[fd] : 0;
	if (entry && now_ns < entry + KNOWN_FOR_NS)
		return entry % CHANNELS;
	int saved_errno = errno;
	unsigned channel = ask_channel(fd);
	errno = saved_errno;
	if (has_entry)
		known[fd] = now_ns - now_ns % CHANNELS + channel;
	return channel;
}

static void note_write(unsigned channel)
{
	delays_catch_up();
	if (channel <= CHANNEL_ANY)
		return;
	written_ns[channel] = written_ns[CHANNEL_ANY] = clock_ns(CLOCK_MONOTONIC);
	made_ready = true;
}

static bool is_profiled(void)
{
	return runtime_shared && this_thread.ready;
}

static void before_write(int fd)
{
	if (is_profiled())
		note_write(channel_of(fd, clock_ns(CLOCK_MONOTONIC)));
}

/* Most writes find room, and are no waits at all. */
static void after_write(const struct wait *wait, int fd)
{
	if (wait->start_ns && read_ns[channel_of(fd, wait->start_ns)] >= wait->start_ns &&
	    clock_ns(CLOCK_MONOTONIC) - wait->start_ns > LONGEST_FREE_WRITE_NS)
		delays_end_wait(wait, WAIT_WOKEN);
}

/* Reading makes room, which wakes a writer, or which an edge-triggered epoll reports to it. */
static void before_read(int fd)
{
	unsigned channel = is_profiled() ? channel_of(fd, clock_ns(CLOCK_MONOTONIC)) : CHANNEL_NONE;
	if (channel < CHANNEL_PAIR)
		return;
	delays_catch_up();
	read_ns[channel] = clock_ns(CLOCK_MONOTONIC);
	if (channel == CHANNEL_PAIR)
		made_ready = true;
}

/* Input that our threads left before the wait began woke nobody, but is not from outside. */
static enum wait_end source_of_input(const struct wait *wait, unsigned channel)
{
	bool is_ours = channel == CHANNEL_ANY ? atomic_exchange(&made_ready, false)
					      : written_ns[channel] != 0;
	if (written_ns[channel] >= wait->start_ns)
		return WAIT_WOKEN;
	return is_ours ? WAIT_EXPIRED : WAIT_OUTSIDE;
}

static void after_wait(const struct wait *wait, unsigned channel, bool has_input)
{
	enum wait_end end = WAIT_EXPIRED;
	if (has_input && channel != CHANNEL_NONE)
		end = source_of_input(wait, channel);
	delays_end_wait(wait, end);
}

static void after_read(const struct wait *wait, int fd, bool has_input)
{
	if (wait->start_ns)
		after_wait(wait, channel_of(fd, wait->start_ns), has_input);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists. */
#define WRITES(type, name, parameters, arguments, first) \
	WRAPPER(type, name, parameters)                  \
	{                                                \
		first;                                   \
		return REAL(name) arguments;             \
	}

#define AWAITS(type, name, parameters, arguments, first, afterwards) \
	WRAPPER(type, name, parameters)                              \
	{                                                            \
		first;                                               \
		struct wait wait = delays_begin_wait();              \
		type result = REAL(name) arguments;                  \
		afterwards;                                          \
		return result;                                       \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define SENDS(name, parameters, arguments) \
	AWAITS(ssize_t, name, parameters, arguments, before_write(fd), after_write(&wait, fd))
#define READS(name, parameters, arguments)                            \
	AWAITS(ssize_t, name, parameters, arguments, before_read(fd), \
	       after_read(&wait, fd, result > 0))
#define POLLS(name, parameters, arguments)                \
	AWAITS(int, name, parameters, arguments, (void)0, \
	       after_wait(&wait, CHANNEL_ANY, result > 0))
#define SIGNALS(name, parameters, arguments) \
	WRITES(int, name, parameters, arguments, note_write(CHANNEL_SIGNAL))
#define AWAITS_SIGNAL(name, parameters, arguments, arrived) \
	AWAITS(int, name, parameters, arguments, (void)0,   \
	       after_wait(&wait, CHANNEL_SIGNAL, arrived))

typedef const struct timespec *timeout;
typedef const sigset_t *signals;

/* clang-format off */
SENDS(write, (int fd, const void *bytes, size_t n), (fd, bytes, n))
SENDS(writev, (int fd, const struct iovec *parts, int n), (fd, parts, n))
SENDS(send, (int fd, const void *bytes, size_t n, int flags), (fd, bytes, n, flags))
SENDS(sendto, (int fd, const void *bytes, size_t n, int flags, const void *to, socklen_t to_size),
      (fd, bytes, n, flags, to, to_size))
SENDS(sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
WRITES(int, eventfd_write, (int fd, eventfd_t value), (fd, value), before_write(fd))

READS(read, (int fd, void *into, size_t n), (fd, into, n))
READS(__read_chk, (int fd, void *into, size_t n, size_t room), (fd, into, n, room))
READS(readv, (int fd, const struct iovec *parts, int n), (fd, parts, n))
READS(recv, (int fd, void *into, size_t n, int flags), (fd, into, n, flags))
READS(__recv_chk, (int fd, void *into, size_t n, size_t room, int flags),
      (fd, into, n, room, flags))
READS(recvfrom, (int fd, void *into, size_t n, int flags, void *from, socklen_t *from_size),
      (fd, into, n, flags, from, from_size))
READS(recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags))
AWAITS(int, eventfd_read, (int fd, eventfd_t *value), (fd, value), (void)0,
       after_read(&wait, fd, result == 0))

POLLS(poll, (struct pollfd *fds, nfds_t n, int ms), (fds, n, ms))
POLLS(__poll_chk, (struct pollfd *fds, nfds_t n, int ms, size_t room), (fds, n, ms, room))
POLLS(ppoll, (struct pollfd *fds, nfds_t n, timeout t, signals s), (fds, n, t, s))
POLLS(select, (int n, fd_set *in, fd_set *out, fd_set *odd, struct timeval *t),
      (n, in, out, odd, t))
POLLS(pselect, (int n, fd_set *in, fd_set *out, fd_set *odd, timeout t, signals s),
      (n, in, out, odd, t, s))
POLLS(epoll_wait, (int fd, struct epoll_event *into, int n, int ms), (fd, into, n, ms))
POLLS(epoll_pwait, (int fd, struct epoll_event *into, int n, int ms, signals s),
      (fd, into, n, ms, s))
POLLS(epoll_pwait2, (int fd, struct epoll_event *into, int n, timeout t, signals s),
      (fd, into, n, t, s))

SIGNALS(kill, (pid_t pid, int number), (pid, number))
SIGNALS(pthread_kill, (pthread_t thread, int number), (thread, number))
AWAITS_SIGNAL(sigwait, (signals s, int *number), (s, number), result == 0)
AWAITS_SIGNAL(sigwaitinfo, (signals s, siginfo_t *info), (s, info), result > 0)
AWAITS_SIGNAL(sigtimedwait, (signals s, siginfo_t *info, timeout t), (s, info, t), result > 0)
AWAITS_SIGNAL(sigsuspend, (signals s), (s), true)
/* clang-format on */
