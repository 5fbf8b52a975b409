/* A server whose memory keeps growing: each request leaves a session behind, among far more
 * allocation that is freed at once. docs/memory.md walks through it.
 *
 *	cc -O2 -g leak.c -o leak
 *	flamegraph --heap -- ./leak [REQUESTS]
 *
 * With 0 requests it serves until it is stopped. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SESSION_BYTES 200
#define LINES_PER_REPLY 20

struct session {
	struct session *older;
	char user[SESSION_BYTES - sizeof(void *)];
};

static struct session *sessions;
static char *volatile last_line;

__attribute__((noinline)) static void remember_session(long request)
{
	struct session *session = calloc(1, sizeof *session);
	if (!session)
		abort();
	snprintf(session->user, sizeof session->user, "user %ld", request);
	session->older = sessions;
	sessions = session;
}

__attribute__((noinline)) static void render_reply(long request)
{
	for (long i = 0; i < LINES_PER_REPLY; i++) {
		size_t size = 100 + (size_t)(request + i) % 40 * 100;
		char *line = last_line = malloc(size);
		if (!line)
			abort();
		memset(line, '.', size);
		free(last_line);
	}
}

int main(int argc, char **argv)
{
	long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 250000;
	for (long request = 0; !requests || request < requests; request++) {
		remember_session(request);
		render_reply(request);
		if (!requests && request % 100 == 0)
			usleep(10000);
	}
	printf("served %ld requests, and kept %ld bytes\n", requests, requests * SESSION_BYTES);
	return 0;
}
