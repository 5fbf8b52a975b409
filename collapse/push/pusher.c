#include "collapse/push/pusher.h"

#include "collapse/analysis/origin.h"
#include "collapse/export/export.h"
#include "collapse/push/outbox.h"
#include "core/io/input.h"
#include "record/record.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS UINT64_C(1000000000)
#define DEFAULT_QUEUE_MIB 32
#define LARGEST_QUEUE_MIB 1e6
/* How long the server may take for a request once a recording has ended, and for a saved one. */
#define RECORDER_PATIENCE_NS (5 * SECOND_NS)
#define EXPORT_PATIENCE_NS (60 * SECOND_NS)
/* By default Pyroscope refuses more than 16,000 samples or 4 MiB before compression. */
#define PART_SAMPLES 15000
#define PART_BYTES (3u << 20)

struct pusher {
	const struct push_options *options;
	void (*listen)(enum record_news kind, const char *text);
	struct outbox *outbox;
	struct buffer service;		/* empty until the first profile */
	struct string_list body_labels; /* those that the URL cannot hold */

	const struct record_options *record; /* NULL for a saved profile */
	struct interval_sink next;
	pusher_shaper *shape;
	void *shape_context;
	uint64_t unshaped_count;
	bool has_profiles;
};

static bool read_secret(const struct push_options *options, struct buffer *secret,
			struct error *err)
{
	struct input *input = options->auth_path ? input_open(options->auth_path, err) : NULL;
	bool ok = !options->auth_path || (input && input_read_all(input, secret, err));
	input_close(input);
	if (!options->auth_path)
		buffer_add(secret, span_of(getenv(PUSH_AUTH_VARIABLE)));
	unsetenv(PUSH_AUTH_VARIABLE);
	struct span text = span_trim(buffer_span(secret));
	bool is_one_line = text.len || !options->auth_path;
	for (size_t i = 0; i < text.len; i++)
		is_one_line &= (unsigned char)text.ptr[i] >= ' ';
	if (secret->data)
		memmove(secret->data, text.ptr, text.len);
	secret->len = text.len;
	return ok && (is_one_line ||
		      error_set(err, "%s must hold one line: USER:PASSWORD, or a token",
				options->auth_path ? options->auth_path : "$" PUSH_AUTH_VARIABLE));
}

static bool is_readable(const char *path, struct error *err)
{
	return !path || access(path, R_OK) == 0 || error_set_errno(err, errno, "%s", path);
}

static bool is_open_to_others(struct span url)
{
	if (!span_eat(&url, "http://"))
		return false;
	url = span_cut(&url, '/');
	struct span host = span_take(url, span_find_char(url, ':'));
	return !span_is(host, "localhost") && !span_is(host, "127.0.0.1") &&
	       !span_starts(url, "[::1]");
}

static struct outbox *open_outbox(struct pusher *pusher, const char *secret, struct error *err)
{
	const struct push_options *options = pusher->options;
	/* Without "Expect:", libcurl would ask before it sends a large body. */
	const char *headers[5] = {"Content-Type: application/octet-stream", "Expect:"};
	size_t count = 2;
	bool is_password = strchr(secret, ':');
	char *tenant = mem_format("X-Scope-OrgID: %s", span_of(options->tenant).ptr);
	char *token = mem_format("Authorization: Bearer %s", secret);
	if (options->tenant)
		headers[count++] = tenant;
	if (*secret && !is_password)
		headers[count] = token;
	if (*secret && is_open_to_others(span_of(options->url)))
		pusher->listen(NEWS_WARNING,
			       "over http the credentials travel in the clear; use https");
	double mib = options->queue_mib > 0 ? options->queue_mib : DEFAULT_QUEUE_MIB;
	struct outbox *outbox = outbox_new(
		(struct http_settings){headers, is_password ? secret : NULL, options->ca_path,
				       options->certificate_path},
		(size_t)((mib < LARGEST_QUEUE_MIB ? mib : LARGEST_QUEUE_MIB) * (1 << 20)),
		pusher->listen, err);
	free(tenant);
	free(token);
	return outbox;
}

/* The labels in Pyroscope's URL have no escapes. It makes series of a sample's labels too. */
static bool fits_in_url(const char *label)
{
	struct span value = span_of(label);
	span_cut(&value, '=');
	return !strpbrk(label, ",}") && span_trim(value).len == value.len;
}

struct pusher *pusher_new(const struct push_options *options,
			  void (*listen)(enum record_news kind, const char *text),
			  struct error *err)
{
	struct pusher *pusher = mem_alloc(1, sizeof *pusher);
	*pusher = (struct pusher){options, listen};
	struct buffer secret = {0};
	if (is_readable(options->ca_path, err) && is_readable(options->certificate_path, err) &&
	    read_secret(options, &secret, err))
		pusher->outbox = open_outbox(pusher, buffer_string(&secret), err);
	buffer_release(&secret);
	if (!pusher->outbox) {
		free(pusher);
		return NULL;
	}
	for (size_t i = 0; i < options->labels.count; i++)
		if (!fits_in_url(options->labels.items[i]))
			ARRAY_PUSH(&pusher->body_labels, options->labels.items[i]);
	return pusher;
}

static void name_service(struct pusher *pusher, const struct profile *profile)
{
	struct span name = span_of(push_options_label(pusher->options, "service_name"));
	if (name.len) {
		buffer_add(&pusher->service, name);
		return;
	}
	struct span command = span_of(profile->command);
	name = span_base_name(span_cut_word(&command));
	const struct record_options *record = pusher->record;
	if (record && record->cgroup)
		name = span_base_name(span_of(record->cgroup));
	else if (record && record_is_of_machine(record))
		name = SPAN("machine");
	else if (record && record->command)
		name = span_base_name(span_of(record->command[0]));
	for (size_t i = 0; i < name.len; i++) {
		char c = name.ptr[i];
		bool allowed = char_is_letter(c) || char_is_digit(c) || c == '.' || c == '-';
		buffer_add_char(&pusher->service, allowed ? c : '_');
	}
	if (!name.len)
		buffer_add_string(&pusher->service, "flamekit");
}

static char *url_for(struct pusher *pusher, const struct profile *profile, uint64_t start_ns)
{
	const struct push_options *options = pusher->options;
	if (!pusher->service.len)
		name_service(pusher, profile);
	struct buffer name = {0}, url = {0};
	buffer_printf(&name, "%s{", buffer_string(&pusher->service));
	struct utsname machine;
	if (pusher->record && !push_options_label(options, "hostname") && uname(&machine) == 0 &&
	    !strpbrk(machine.nodename, ",}"))
		buffer_printf(&name, "hostname=%s,", machine.nodename);
	for (size_t i = 0; i < options->labels.count; i++)
		if (fits_in_url(options->labels.items[i]))
			buffer_printf(&name, "%s,", options->labels.items[i]);
	name.len -= span_ends(buffer_span(&name), ",");
	buffer_add_char(&name, '}');

	struct span base = span_of(options->url);
	span_eat_end(&base, "/");
	span_eat_end(&base, "/ingest");
	buffer_printf(&url,
		      "%.*s/ingest?format=pprof&spyName=flamekit&from=%" PRIu64 "&until=%" PRIu64
		      "&name=",
		      SPAN_ARG(base), start_ns / SECOND_NS,
		      (start_ns + profile->duration_ns + SECOND_NS - 1) / SECOND_NS);
	http_add_escaped(&url, buffer_span(&name));
	buffer_release(&name);
	buffer_string(&url);
	return url.data;
}

static uint64_t start_of(const struct profile *profile)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t now_ns = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
	uint64_t start_ns = profile_start_unix_ns(profile);
	return start_ns ? start_ns
			: now_ns - (profile->duration_ns < now_ns ? profile->duration_ns : 0);
}

/* A copy without the room that the buffer grew by. */
static struct buffer tight_copy(struct span bytes)
{
	return (struct buffer){memcpy(mem_alloc(bytes.len + 1, 1), bytes.ptr, bytes.len), bytes.len,
			       bytes.len + 1};
}

static uint64_t count_samples(const struct profile *profile)
{
	return profile->sample_count || profile->unit != UNIT_SAMPLES ? profile->sample_count
								      : profile->total.whole;
}

bool pusher_add(struct pusher *pusher, struct profile *profile, struct error *err)
{
	if (profile->differential)
		return error_set(err, "a comparison cannot be pushed; push its two sides");
	origin_infer(profile);
	/* Pyroscope tells the kind of a profile by this name. */
	struct span event = span_of(profile->event);
	if (profile->unit == UNIT_BYTES && !span_ends(event, "_space"))
		profile->event = profile_keep_string(
			profile, span_is(event, "heap-total") ? "alloc_space" : "inuse_space");
	struct export_part part = {.labels = &pusher->body_labels,
				   .max_samples = PART_SAMPLES,
				   .max_bytes = PART_BYTES};
	uint64_t start_ns = start_of(profile), total_count = count_samples(profile), counted = 0;
	struct buffer body = {0};
	bool ok = true;
	do {
		body.len = 0;
		struct output *output = output_to_buffer(&body);
		ok = export_pprof_part(profile, &part, output, err);
		output_discard(output);
		if (!ok)
			break;
		double share = weight_to_double(part.weight) / weight_to_double(profile->total);
		uint64_t so_far =
			part.is_last ? total_count : (uint64_t)((double)total_count * share);
		outbox_add(pusher->outbox, url_for(pusher, profile, start_ns),
			   tight_copy(buffer_span(&body)), so_far - counted);
		counted = so_far;
		pusher->has_profiles = true;
	} while (!part.is_last);
	buffer_release(&body);
	return ok;
}

static void take_interval(void *context, struct recording *recording)
{
	struct pusher *pusher = context;
	if (pusher->next.take)
		pusher->next.take(pusher->next.context, recording);
	struct error err;
	struct profile *profile = record_profile(recording, &err);
	if (profile && pusher->shape)
		profile = pusher->shape(pusher->shape_context, profile, &err);
	if (!profile || !pusher_add(pusher, profile, &err)) {
		if (!pusher->unshaped_count)
			record_tell(pusher->record, NEWS_WARNING, "an interval is not pushed: %s",
				    err.message);
		pusher->unshaped_count += recording->sample_count;
	}
	profile_free(profile);
}

void pusher_attach(struct pusher *pusher, struct record_options *record, pusher_shaper *shape,
		   void *context)
{
	pusher->record = record;
	pusher->shape = shape;
	pusher->shape_context = context;
	pusher->next = record->intervals;
	record->intervals = (struct interval_sink){take_interval, pusher};
}

bool pusher_finish(struct pusher *pusher)
{
	if (!pusher)
		return true;
	struct outbox_counts counts = outbox_finish(
		pusher->outbox, pusher->record ? RECORDER_PATIENCE_NS : EXPORT_PATIENCE_NS);
	counts.dropped += pusher->unshaped_count;
	bool ok = !counts.has_lost && !counts.dropped;
	struct buffer text = {0};
	if (counts.delivered || counts.dropped) {
		buffer_add_string(&text, "pushed ");
		weight_describe(&text, (double)counts.delivered, UNIT_SAMPLES, NULL);
	} else {
		buffer_add_string(&text, ok ? "pushed the profile" : "could not push the profile");
	}
	if (pusher->service.len)
		buffer_printf(&text, " as %s", buffer_string(&pusher->service));
	if (counts.dropped) {
		buffer_add_string(&text, ", and dropped ");
		weight_format_grouped(&text, counts.dropped);
	}
	if (pusher->has_profiles || !ok)
		pusher->listen(ok ? NEWS_INFO : NEWS_ERROR, buffer_string(&text));
	buffer_release(&text);
	buffer_release(&pusher->service);
	free(pusher->body_labels.items);
	free(pusher);
	return ok;
}
