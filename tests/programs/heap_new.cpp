// Keeps 3 MiB through new[], 2 MiB through an over-aligned new, and 8 MB in small blocks, and
// checks that failure still throws. With an argument it does so once for each byte on stdin, and
// answers.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>

struct alignas(256) Page {
	char bytes[2 << 20];
};

struct Item {
	char bytes[400];
};

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 4;

__attribute__((noinline)) static void keep_array()
{
	kept = new char[3 << 20];
}

__attribute__((noinline)) static void keep_aligned()
{
	kept = new Page;
}

__attribute__((noinline)) static void keep_small()
{
	for (int i = 0; i < 20000; i++)
		kept = new Item;
}

__attribute__((noinline)) static void keep_nothing()
{
	for (int i = 0; i < 20000; i++) {
		kept = new Item;
		delete static_cast<Item *>(kept);
	}
	kept = new (std::nothrow) Page;
	delete static_cast<Page *>(kept);
#ifndef CANNOT_THROW
	try {
		kept = operator new(too_much);
		abort();
	} catch (const std::bad_alloc &) {
	}
#endif
}

static void run()
{
	keep_array();
	delete[] static_cast<char *>(kept);
	keep_nothing();
	keep_array();
	keep_aligned();
	keep_small();
}

int main(int argc, char **)
{
	if (argc == 1)
		run();
	while (argc > 1 && getchar() != EOF) {
		run();
		puts("done");
		fflush(stdout);
	}
}
