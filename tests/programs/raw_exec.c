/* Works for 400 ms of CPU time, and then becomes `true` by a system call that no library sees. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

int main(void)
{
	while (clock() < CLOCKS_PER_SEC * 2 / 5)
		for (volatile int step = 0; step < 100000; step++)
			continue;
	return (int)syscall(SYS_execve, "/bin/true", (char *[]){"true", NULL}, environ);
}
