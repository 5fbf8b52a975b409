/* Three quarters of work() is on one line and a quarter on another, for annotation. */
static volatile unsigned long sink;

__attribute__((noinline)) static void callee(unsigned long count)
{
	while (count--)
		sink += count;
}

#ifdef THROUGH_POINTER
static void (*volatile pointer)(unsigned long) = callee;
#define callee pointer
#endif

static inline __attribute__((always_inline)) void inlined(unsigned long count)
{
	while (count--)
		sink += count; /* within inlined */
}

__attribute__((noinline)) void work(unsigned long count)
{
	callee(count * 3); /* heavy */
	sink = 0;
	inlined(count); /* light */
}

int main(int argc, char **argv)
{
	(void)argv;
	for (int round = 0; round < 100; round++)
		work(1000000ul * argc);
	return 0;
}
