/* Sends profiles to the /ingest of a Grafana Pyroscope server, as pprof:
 *
 *	struct pusher *pusher = pusher_new(&push_options, listen, &err);
 *	pusher_attach(pusher, &record_options, NULL, NULL) and record_run(), or pusher_add();
 *	bool delivered = pusher_finish(pusher);
 */
#pragma once

#include "collapse/push/push_options.h"
#include "core/profile/profile.h"

struct pusher;

/* Borrows the options, which have been checked. Takes the credentials out of the environment, so
 * that a recorded command does not get them. Starts no thread, and does not reach the server. */
struct pusher *pusher_new(const struct push_options *options,
			  void (*listen)(enum record_news kind, const char *text),
			  struct error *err);

/* May replace a profile, as filter_apply() does. NULL on failure. */
typedef struct profile *pusher_shaper(void *context, struct profile *profile, struct error *err);

/* Has each interval of a recording pushed, after any sink that is already there. `shape` may be
 * NULL. */
void pusher_attach(struct pusher *pusher, struct record_options *record, pusher_shaper *shape,
		   void *context);
/* Queues a profile, and does not wait for the server. */
bool pusher_add(struct pusher *pusher, struct profile *profile, struct error *err);

/* Sends what is left, says how much was delivered, and frees the pusher. False if anything was
 * dropped. Accepts NULL. */
bool pusher_finish(struct pusher *pusher);
