/* Requests that wait for a server, and the thread that sends them in order. One that fails for a
 * passing reason is tried again after ever longer pauses. Every sample that is added ends up as
 * delivered or as dropped. */
#pragma once

#include "collapse/push/http.h"
#include "record/model/options.h"

struct outbox_counts {
	uint64_t delivered, dropped; /* samples */
	bool has_lost;		     /* a request was dropped, even if its samples are not known */
};

struct outbox;

/* Starts no thread yet. `stop` in the settings is the outbox's own. Past `limit_bytes`, the oldest
 * requests are dropped. `listen` hears, from any thread, when the server fails and recovers. */
struct outbox *outbox_new(struct http_settings settings, size_t limit_bytes,
			  void (*listen)(enum record_news kind, const char *text),
			  struct error *err);
/* Takes the URL and the body, and never waits for the server. */
void outbox_add(struct outbox *outbox, char *url, struct buffer body, uint64_t sample_count);
/* Sends what is left, for as long as the server takes a request every `patience_ns`, and frees the
 * outbox. */
struct outbox_counts outbox_finish(struct outbox *outbox, uint64_t patience_ns);
