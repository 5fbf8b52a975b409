/* POST requests through libcurl, which is opened only now, since it brings a TLS library that would
 * slow every start. The connection is kept between requests. One thread at a time. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

#include <stdatomic.h>

struct http_settings {
	const char *const *headers; /* whole lines; ends with NULL */
	const char *user_password;  /* for basic authentication; or NULL */
	const char *ca_file;	    /* NULL for the system's authorities */
	const char *client_file;    /* a certificate with its key; or NULL */
	const atomic_bool *stop;    /* ends a request within about a second */
};

struct http_reply {
	long status; /* 0 if there was no answer */
	uint64_t retry_after_s;
	struct buffer text; /* the start of the answer, or why there was none */
};

struct http;

/* Copies the strings. NULL if there is no libcurl. */
struct http *http_new(const struct http_settings *settings, struct error *err);
void http_free(struct http *http);

/* Follows no redirection, which could lead the credentials elsewhere. Overwrites `reply`. */
void http_post(struct http *http, const char *url, struct span body, struct http_reply *reply);
/* Appends text as part of a URL's query. */
void http_add_escaped(struct buffer *out, struct span text);
