// Parks two threads in known places, for debuggers to take backtraces of. Prints a line when ready.
#include <csignal>
#include <cstdio>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <vector>

namespace
{
template <class T> struct Shelf {
	__attribute__((noinline)) void operator()(const T &items, const char *label)
	{
		std::printf("%zu %s\n", items.size(), label);
		std::fflush(stdout);
		for (;;)
			pause();
	}
};
} // namespace

static void on_signal(int)
{
	Shelf<std::vector<int>>()({1, 2}, "pots (glazed) at rest");
}

static void *work(void *)
{
	pthread_setname_np(pthread_self(), "kiln worker");
	std::raise(SIGUSR1);
	return nullptr;
}

int main()
{
	pthread_t worker;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	std::signal(SIGUSR1, on_signal);
	pthread_create(&worker, nullptr, work, nullptr);
	pthread_join(worker, nullptr);
}
