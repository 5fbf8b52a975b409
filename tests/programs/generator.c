/* A tiny runtime for x86-64. `generator map|dump COUNT MILLISECONDS` puts COUNT functions at one
 * address in turn, and runs each for that much CPU time. It names them "step_0" and so on in a perf
 * map, or in a jitdump with lines and unwind tables. They keep a frame pointer only for the map. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define CODE_BYTES 16

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t framed[CODE_BYTES] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
					   0xcf, 0x75, 0xfb, 0x5d, 0xc3};
/* sub $40, %rsp; 1: dec %rdi; jnz 1b; add $40, %rsp; ret */
static const uint8_t frameless[CODE_BYTES] = {0x48, 0x83, 0xec, 40,   0x48, 0xff, 0xcf,
					      0x75, 0xfb, 0x48, 0x83, 0xc4, 40,	  0xc3};
/* clang-format off */
static const uint8_t eh_frame[] = {
	20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
	20, 0, 0, 0, 28, 0, 0, 0, -(CODE_BYTES + 32) & 0xff, 0xff, 0xff, 0xff, CODE_BYTES, 0, 0, 0,
	0, 0x44, 0x0e, 48, 0x49, 0x0e, 8, 0, 0, 0, 0, 0,
};
/* clang-format on */

static FILE *out;

static uint64_t now_ns(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void put(uint64_t value, size_t size)
{
	fwrite(&value, size, 1, out);
}

static void begin_record(unsigned kind, size_t size)
{
	put(kind, 4);
	put(16 + size, 4);
	put(now_ns(CLOCK_MONOTONIC), 8);
}

static void begin_dump(void)
{
	put(0x4a695444, 4);
	put(1, 4);
	put(40, 4);
	put(62, 8);
	put(getpid(), 4);
	put(now_ns(CLOCK_MONOTONIC), 8);
	put(0, 8);
	fflush(out);
	if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0) == MAP_FAILED)
		_exit(1);
}

static void dump_function(const uint8_t *code, const char *name, int number)
{
	static const char file[] = "steps.src";
	begin_record(2, 32 + sizeof file);
	put((uintptr_t)code, 8);
	put(1, 8);
	put((uintptr_t)code, 8);
	put(100 + number, 8);
	fwrite(file, sizeof file, 1, out);

	begin_record(4, 24 + sizeof eh_frame);
	put(sizeof eh_frame, 8);
	put(0, 8);
	put(0, 8);
	fwrite(eh_frame, sizeof eh_frame, 1, out);

	begin_record(0, 40 + strlen(name) + 1 + CODE_BYTES);
	put(getpid(), 4);
	put(getpid(), 4);
	put((uintptr_t)code, 8);
	put((uintptr_t)code, 8);
	put(CODE_BYTES, 8);
	put(number, 8);
	fwrite(name, strlen(name) + 1, 1, out);
	fwrite(code, CODE_BYTES, 1, out);
}

__attribute__((noinline)) void run_step(void (*step)(long), uint64_t length_ns)
{
	uint64_t end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + length_ns;
	while (now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		step(1000000);
}

int main(int argc, char **argv)
{
	char path[64], name[32];
	int dumps = argc > 1 && strcmp(argv[1], "dump") == 0;
	snprintf(path, sizeof path, dumps ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	if (argc != 4 || !(out = fopen(path, "w+")))
		return 2;
	fprintf(stderr, "wrote %s\n", path);
	if (dumps)
		begin_dump();
	uint8_t *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, dumps ? frameless : framed, CODE_BYTES);
	for (int i = 0; i < atoi(argv[2]); i++) {
		snprintf(name, sizeof name, "step_%d", i);
		if (dumps)
			dump_function(code, name, i);
		else
			fprintf(out, "%lx %x %s\n", (unsigned long)code, CODE_BYTES, name);
		fflush(out);
		void (*step)(long);
		memcpy(&step, &code, sizeof step);
		run_step(step, atoi(argv[3]) * UINT64_C(1000000));
	}
	return 0;
}
