#include "record/runtime/raw.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

static int (*fast_clock)(clockid_t, struct timespec *);

#if defined(__x86_64__)
long raw_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}
#elif defined(__aarch64__)
long raw_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;
	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}
#else
/* The recorder loads no runtime where it cannot unwind. */
long raw_call(long number, long a, long b, long c, long d, long e, long f)
{
	(void)number, (void)a, (void)b, (void)c, (void)d, (void)e, (void)f;
	return -ENOSYS;
}
#endif

void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
	char *to = dest;
	const char *from = src;
#if defined(__x86_64__)
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
#else
	for (; n >= 32; n -= 32, to += 32, from += 32)
		__builtin_memcpy(to, from, 32);
	while (n--)
		*to++ = *from++;
#endif
	return dest;
}

void *memset(void *s, int c, size_t n)
{
	for (volatile char *at = s; n; n--)
		*at++ = (char)c;
	return s;
}

int memcmp(const void *s1, const void *s2, size_t n)
{
	for (const unsigned char *a = s1, *b = s2; n; n--, a++, b++)
		if (*a != *b)
			return *a - *b;
	return 0;
}

size_t strlen(const char *s)
{
	size_t length = 0;
	while (s[length])
		length++;
	return length;
}

void *raw_allocate(size_t size)
{
	long at = RAW(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	return raw_failed(at) ? NULL : (void *)at;
}

/* The kernel reads the new mask before it finds the request invalid. Every sandbox allows this. */
bool raw_is_readable(uintptr_t address)
{
	return address && RAW(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) != -EFAULT;
}

uint64_t raw_now_ns(void)
{
	struct timespec now = {0};
	if (!fast_clock || fast_clock(CLOCK_MONOTONIC, &now) != 0)
		RAW(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void raw_use_clock(void *clock)
{
	fast_clock = (int (*)(clockid_t, struct timespec *))clock;
}

const char *raw_after(const char *text, const char *prefix)
{
	while (*prefix)
		if (*text++ != *prefix++)
			return NULL;
	return text;
}

size_t raw_find_setting(char *const *environment, const char *prefix)
{
	size_t index = 0;
	while (environment[index] && !raw_after(environment[index], prefix))
		index++;
	return index;
}
