#include "collapse/push/outbox.h"

#include "core/base/hash.h"
#include "core/base/self.h"
#include "record/model/worker.h"

#include <time.h>

#define SECOND_NS UINT64_C(1000000000)
#define FIRST_PAUSE_NS (SECOND_NS / 4)
#define LONGEST_PAUSE_NS (60 * SECOND_NS)
/* At the end, a server that fails so often in a row is given up. */
#define LAST_ATTEMPTS 3

struct request {
	struct request *next;
	char *url;
	struct buffer body;
	uint64_t sample_count;
};

struct outbox {
	struct http *http;
	void (*listen)(enum record_news kind, const char *text);
	size_t limit_bytes;
	struct worker worker;
	atomic_bool stop;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct request *first, **end;
	size_t waiting_bytes; /* without the request that is on its way */
	struct outbox_counts counts;
	bool is_closing, is_idle, has_overflowed;
	uint64_t retry_ns, pause_ns, progress_ns;
	unsigned last_attempts;
	long failure_status; /* of the last failure that was reported, or -1 */
};

struct outbox *outbox_new(struct http_settings settings, size_t limit_bytes,
			  void (*listen)(enum record_news kind, const char *text),
			  struct error *err)
{
	struct outbox *outbox = mem_alloc(1, sizeof *outbox);
	*outbox = (struct outbox){.listen = listen,
				  .limit_bytes = limit_bytes,
				  .end = &outbox->first,
				  .failure_status = -1};
	settings.stop = &outbox->stop;
	outbox->http = http_new(&settings, err);
	if (!outbox->http) {
		free(outbox);
		return NULL;
	}
	worker_init_condition(&outbox->changed);
	pthread_mutex_init(&outbox->lock, NULL);
	return outbox;
}

static size_t size_of(const struct request *request)
{
	return sizeof *request + strlen(request->url) + request->body.capacity;
}

static struct request *take_first(struct outbox *outbox)
{
	struct request *request = outbox->first;
	outbox->first = request->next;
	if (!outbox->first)
		outbox->end = &outbox->first;
	outbox->waiting_bytes -= size_of(request);
	return request;
}

static void put_back(struct outbox *outbox, struct request *request)
{
	request->next = outbox->first;
	if (!outbox->first)
		outbox->end = &request->next;
	outbox->first = request;
	outbox->waiting_bytes += size_of(request);
}

static void settle(struct outbox *outbox, struct request *request, bool delivered)
{
	*(delivered ? &outbox->counts.delivered : &outbox->counts.dropped) += request->sample_count;
	outbox->counts.has_lost |= !delivered;
	free(request->url);
	buffer_release(&request->body);
	free(request);
}

static void wait_until(struct outbox *outbox, uint64_t time_ns)
{
	struct timespec time = {(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)};
	pthread_cond_timedwait(&outbox->changed, &outbox->lock, &time);
}

static bool may_pass(long status)
{
	return !status || status == 408 || status == 429 || (status >= 500 && status != 501);
}

/* The pauses vary, so that a fleet does not come back at one moment. */
static void back_off(struct outbox *outbox, uint64_t retry_after_s)
{
	uint64_t now_ns = self_now_ns();
	outbox->pause_ns = outbox->pause_ns ? 2 * outbox->pause_ns : FIRST_PAUSE_NS;
	if (retry_after_s > outbox->pause_ns / SECOND_NS)
		outbox->pause_ns =
			retry_after_s < 60 ? retry_after_s * SECOND_NS : LONGEST_PAUSE_NS;
	if (outbox->pause_ns > LONGEST_PAUSE_NS)
		outbox->pause_ns = LONGEST_PAUSE_NS;
	outbox->retry_ns = now_ns + outbox->pause_ns + hash_u64(now_ns) % (outbox->pause_ns / 4);
	if (outbox->is_closing && ++outbox->last_attempts == LAST_ATTEMPTS)
		outbox->stop = true;
}

static const char *advice_for(long status)
{
	if (status == 401 || status == 403)
		return " Check --push-auth and --tenant.";
	if (status == 404 || (status >= 300 && status < 400))
		return " Check the URL.";
	return may_pass(status) ? " Trying again." : "";
}

/* Says each kind of failure once, until a request succeeds. */
static void report(struct outbox *outbox, const struct http_reply *reply, bool delivered)
{
	long status = delivered ? -1 : reply->status;
	if (status == outbox->failure_status || (outbox->stop && outbox->failure_status >= 0))
		return;
	outbox->failure_status = status;
	struct buffer text = {0};
	struct span reason = span_trim(buffer_span(&reply->text));
	reason = span_cut(&reason, '\n');
	span_eat_end(&reason, ".");
	if (delivered)
		buffer_add_string(&text, "the server takes profiles again");
	else if (status)
		buffer_printf(&text, "the server refused a profile with status %ld%s%.*s.%s",
			      status, reason.len ? ": " : "", SPAN_ARG(reason), advice_for(status));
	else if (outbox->stop)
		buffer_add_string(&text, "the server did not answer in time");
	else
		buffer_printf(&text, "cannot push: %.*s.%s", SPAN_ARG(reason), advice_for(status));
	outbox->listen(delivered ? NEWS_INFO : NEWS_WARNING, buffer_string(&text));
	buffer_release(&text);
}

/* Called with the lock, which it lets go of meanwhile. */
static void send_first(struct outbox *outbox, struct http_reply *reply)
{
	struct request *request = take_first(outbox);
	pthread_mutex_unlock(&outbox->lock);
	http_post(outbox->http, request->url, buffer_span(&request->body), reply);
	bool delivered = reply->status >= 200 && reply->status < 300;
	report(outbox, reply, delivered);
	pthread_mutex_lock(&outbox->lock);
	if (!delivered && may_pass(reply->status)) {
		put_back(outbox, request);
		back_off(outbox, reply->retry_after_s);
		return;
	}
	settle(outbox, request, delivered);
	outbox->pause_ns = outbox->last_attempts = 0;
	outbox->has_overflowed = false;
	outbox->progress_ns = self_now_ns();
}

static void run(void *context)
{
	struct outbox *outbox = context;
	struct http_reply reply = {0};
	pthread_mutex_lock(&outbox->lock);
	while (!outbox->stop && (outbox->first || !outbox->is_closing)) {
		if (!outbox->first)
			pthread_cond_wait(&outbox->changed, &outbox->lock);
		else if (self_now_ns() < outbox->retry_ns)
			wait_until(outbox, outbox->retry_ns);
		else
			send_first(outbox, &reply);
	}
	outbox->is_idle = true;
	pthread_cond_broadcast(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	buffer_release(&reply.text);
}

void outbox_add(struct outbox *outbox, char *url, struct buffer body, uint64_t sample_count)
{
	struct request *request = mem_alloc(1, sizeof *request);
	*request = (struct request){NULL, url, body, sample_count};
	struct error err;
	pthread_mutex_lock(&outbox->lock);
	bool had_overflowed = outbox->has_overflowed;
	while (outbox->first && outbox->waiting_bytes + size_of(request) > outbox->limit_bytes) {
		settle(outbox, take_first(outbox), false);
		outbox->has_overflowed = true;
	}
	bool overflows = outbox->has_overflowed && !had_overflowed;
	*outbox->end = request;
	outbox->end = &request->next;
	outbox->waiting_bytes += size_of(request);
	pthread_cond_broadcast(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	if (overflows)
		outbox->listen(NEWS_WARNING, "the queue for the server is full, so the oldest "
					     "profiles are dropped; --push-queue sets its size");
	if (!outbox->worker.running && !worker_start(&outbox->worker, "push", run, outbox, &err))
		outbox->listen(NEWS_WARNING, err.message);
}

struct outbox_counts outbox_finish(struct outbox *outbox, uint64_t patience_ns)
{
	pthread_mutex_lock(&outbox->lock);
	outbox->is_closing = true;
	outbox->retry_ns = outbox->pause_ns = 0;
	outbox->progress_ns = self_now_ns();
	pthread_cond_broadcast(&outbox->changed);
	while (outbox->worker.running && !outbox->is_idle &&
	       self_now_ns() < outbox->progress_ns + patience_ns)
		wait_until(outbox, outbox->progress_ns + patience_ns);
	outbox->stop = true;
	pthread_cond_broadcast(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	worker_join(&outbox->worker);

	while (outbox->first)
		settle(outbox, take_first(outbox), false);
	struct outbox_counts counts = outbox->counts;
	http_free(outbox->http);
	pthread_cond_destroy(&outbox->changed);
	pthread_mutex_destroy(&outbox->lock);
	free(outbox);
	return counts;
}
