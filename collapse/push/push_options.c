#include "collapse/push/push_options.h"

#include "core/base/text.h"

/* Pyroscope's defaults. It adds five labels of its own to the 30, and we up to three. */
#define MAX_LABELS 22
#define MAX_VALUE_BYTES 2048
#define MAX_TENANT_BYTES 150

#define DEFAULT_INTERVAL_NS UINT64_C(10000000000)

#define FIELD(name) offsetof(struct push_options, name)

const struct option_spec push_option_table[] = {
	{"push", 0, OPTION_TEXT, FIELD(url), "URL",
	 "send the profile, or each --interval (default 10s), to a Grafana Pyroscope server"},
	{"label", 0, OPTION_LIST, FIELD(labels), "KEY=VALUE",
	 "label what is pushed; service_name is by default the program's name"},
	{"tenant", 0, OPTION_TEXT, FIELD(tenant), "ID", "push as this tenant"},
	{"push-auth", 0, OPTION_PATH, FIELD(auth_path), "FILE",
	 "read USER:PASSWORD or a bearer token from FILE, instead of from $" PUSH_AUTH_VARIABLE},
	{"push-ca", 0, OPTION_PATH, FIELD(ca_path), "PEM",
	 "trust the certificate authorities in this file, instead of the system's"},
	{"push-cert", 0, OPTION_PATH, FIELD(certificate_path), "PEM",
	 "show the server the certificate in this file, which also holds its key"},
	{"push-queue", 0, OPTION_NUMBER, FIELD(queue_mib), "MIB",
	 "keep so much while the server is away (default 32)"},
	{0},
};

void push_options_release(struct push_options *options)
{
	free(options->labels.items);
}

void push_options_set_interval(const struct push_options *options, struct record_options *record)
{
	if (options->url && !record->snapshot_interval_ns && !record->perf_command)
		record->snapshot_interval_ns = DEFAULT_INTERVAL_NS;
}

const char *push_options_label(const struct push_options *options, const char *key)
{
	for (size_t i = 0; i < options->labels.count; i++) {
		struct span label = span_of(options->labels.items[i]);
		if (span_is(span_cut(&label, '='), key))
			return label.ptr;
	}
	return NULL;
}

static bool is_made_of(struct span text, const char *punctuation)
{
	for (size_t i = 0; i < text.len; i++)
		if (!char_is_letter(text.ptr[i]) && !char_is_digit(text.ptr[i]) &&
		    !strchr(punctuation, text.ptr[i]))
			return false;
	return text.len;
}

static bool is_valid_text(struct span text)
{
	while (text.len)
		if (!span_eat(&text, "\ufffd") && text_next(&text) == TEXT_REPLACEMENT)
			return false;
	return true;
}

static bool check_label(const struct push_options *options, size_t index, struct error *err)
{
	struct span value = span_of(options->labels.items[index]), key = span_cut(&value, '=');
	if (!value.len)
		return error_set(err, "--label %s: expected KEY=VALUE",
				 options->labels.items[index]);
	if (!is_made_of(key, "_.") || char_is_digit(key.ptr[0]) || span_starts(key, "__"))
		return error_set(err,
				 "--label %.*s: a key is letters, digits, _ and ., and starts with "
				 "neither a digit nor __",
				 SPAN_ARG(key));
	if (value.len > MAX_VALUE_BYTES || !is_valid_text(value))
		return error_set(err, "--label %.*s: a value is UTF-8 of at most %d bytes",
				 SPAN_ARG(key), MAX_VALUE_BYTES);
	if (span_is(key, "service_name") && !is_made_of(value, "_.-/"))
		return error_set(err, "--label service_name: Pyroscope takes only letters, digits "
				      "and _ . - / there");
	for (size_t i = 0; i < index; i++)
		if (strncmp(options->labels.items[i], key.ptr, key.len + 1) == 0)
			return error_set(err, "--label %.*s is given twice", SPAN_ARG(key));
	return true;
}

static bool check_url(struct span url, struct error *err)
{
	if ((!span_eat(&url, "http://") && !span_eat(&url, "https://")) || !url.len ||
	    span_contains(url, "?") || span_contains(url, "#") || span_contains(url, " "))
		return error_set(err, "--push takes the server's URL, such as "
				      "http://localhost:4040, without a query");
	return !span_contains(span_cut(&url, '/'), "@") ||
	       error_set(err, "--push: every user can read a command line, so give the credentials "
			      "with --push-auth FILE or $" PUSH_AUTH_VARIABLE);
}

static bool check_recording(const struct record_options *record, struct error *err)
{
	if (record->last_ns)
		return error_set(err,
				 "--push sends every interval, and --last only keeps the newest; "
				 "give one of them");
	return record->heap != HEAP_TOTAL ||
	       error_set(err,
			 "--push would count --heap=total again in every interval; push --heap, "
			 "or save the result and use stackexport --push");
}

bool push_options_check(const struct push_options *options, const struct record_options *record,
			struct error *err)
{
	if (!options->url)
		return !(options->labels.count || options->tenant || options->auth_path ||
			 options->ca_path || options->certificate_path || options->queue_mib > 0) ||
		       error_set(err,
				 "--label, --tenant and the --push-* options go with --push URL");
	if (options->labels.count > MAX_LABELS)
		return error_set(err, "Pyroscope takes at most %d of --label", MAX_LABELS);
	for (size_t i = 0; i < options->labels.count; i++)
		if (!check_label(options, i, err))
			return false;
	struct span tenant = span_of(options->tenant);
	if (options->tenant && (!is_made_of(tenant, "!-_.*'()") || tenant.len > MAX_TENANT_BYTES))
		return error_set(err, "--tenant is up to %d letters, digits and ! - _ . * ' ( )",
				 MAX_TENANT_BYTES);
	return check_url(span_of(options->url), err) && (!record || check_recording(record, err));
}
