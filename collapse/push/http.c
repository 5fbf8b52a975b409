#include "collapse/push/http.h"

#include "core/base/memory.h"
#include "core/base/self.h"

#include <dlfcn.h>

#define CONNECT_SECONDS 10L
#define REQUEST_SECONDS 60L
#define KEPT_REPLY_BYTES 400
#define CURL_ERROR_BYTES 256
#define CURL_GLOBAL_DEFAULT 3L

/* These are part of libcurl's ABI, so the build needs no header of its. */
enum curl_option {
	CURL_NOPROGRESS = 43,
	CURL_TIMEOUT = 13,
	CURL_CONNECTTIMEOUT = 78,
	CURL_NOSIGNAL = 99,
	CURL_WRITEDATA = 10001,
	CURL_URL = 10002,
	CURL_USERPWD = 10005,
	CURL_ERRORBUFFER = 10010,
	CURL_POSTFIELDS = 10015,
	CURL_USERAGENT = 10018,
	CURL_HTTPHEADER = 10023,
	CURL_SSLCERT = 10025,
	CURL_XFERINFODATA = 10057,
	CURL_CAINFO = 10065,
	CURL_WRITEFUNCTION = 20011,
	CURL_XFERINFOFUNCTION = 20219,
	CURL_POSTFIELDSIZE_LARGE = 30120,
	CURL_INFO_RESPONSE_CODE = 0x200002,
	CURL_INFO_RETRY_AFTER = 0x600039,
};

struct curl {
	int (*global_init)(long flags);
	void *(*init)(void);
	int (*set)(void *handle, enum curl_option option, ...);
	int (*perform)(void *handle);
	int (*get)(void *handle, enum curl_option info, ...);
	const char *(*describe)(int code);
	void (*cleanup)(void *handle);
	void *(*append)(void *list, const char *line);
	void (*free_list)(void *list);
};

struct http {
	struct curl curl;
	void *handle, *headers;
	char failure[CURL_ERROR_BYTES];
};

static bool load_curl(struct curl *curl, struct error *err)
{
	void *library = self_open_library("libcurl.so.4", err);
	if (!library && !self_is_static())
		library = self_open_library("libcurl-gnutls.so.4", &(struct error){0});
	if (!library)
		return error_set(err, "--push needs libcurl: %s%s", err->message,
				 self_is_static() ? "" : ". Install libcurl4, or libcurl.");
	*curl = (struct curl){
		dlsym(library, "curl_global_init"),    dlsym(library, "curl_easy_init"),
		dlsym(library, "curl_easy_setopt"),    dlsym(library, "curl_easy_perform"),
		dlsym(library, "curl_easy_getinfo"),   dlsym(library, "curl_easy_strerror"),
		dlsym(library, "curl_easy_cleanup"),   dlsym(library, "curl_slist_append"),
		dlsym(library, "curl_slist_free_all"),
	};
	bool whole = curl->global_init && curl->init && curl->set && curl->perform && curl->get &&
		     curl->describe && curl->cleanup && curl->append && curl->free_list;
	return (whole && curl->global_init(CURL_GLOBAL_DEFAULT) == 0) ||
	       error_set(err, "--push needs libcurl, but the one that is installed does not start");
}

static size_t keep_reply(const char *bytes, size_t size, size_t count, void *context)
{
	struct buffer *text = context;
	buffer_add(text,
		   span_take((struct span){bytes, size * count}, KEPT_REPLY_BYTES - text->len));
	return size * count;
}

static int should_stop(void *stop, int64_t to_receive, int64_t received, int64_t to_send,
		       int64_t sent)
{
	(void)to_receive, (void)received, (void)to_send, (void)sent;
	return atomic_load((atomic_bool *)stop);
}

struct http *http_new(const struct http_settings *settings, struct error *err)
{
	struct curl curl;
	if (!load_curl(&curl, err))
		return NULL;
	struct http *http = mem_alloc(1, sizeof *http);
	*http = (struct http){curl, curl.init()};
	void *handle = http->handle;
	if (!handle)
		mem_exhausted();
	for (const char *const *line = settings->headers; *line; line++)
		if (!(http->headers = curl.append(http->headers, *line)))
			mem_exhausted();
	char *agent = mem_format("flamekit/%s", self_version());
	curl.set(handle, CURL_USERAGENT, agent);
	free(agent);
	curl.set(handle, CURL_HTTPHEADER, http->headers);
	curl.set(handle, CURL_NOSIGNAL, 1L);
	curl.set(handle, CURL_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl.set(handle, CURL_TIMEOUT, REQUEST_SECONDS);
	curl.set(handle, CURL_ERRORBUFFER, http->failure);
	curl.set(handle, CURL_WRITEFUNCTION, keep_reply);
	curl.set(handle, CURL_XFERINFOFUNCTION, should_stop);
	curl.set(handle, CURL_XFERINFODATA, settings->stop);
	curl.set(handle, CURL_NOPROGRESS, 0L);
	if (settings->user_password)
		curl.set(handle, CURL_USERPWD, settings->user_password);
	if (settings->ca_file)
		curl.set(handle, CURL_CAINFO, settings->ca_file);
	if (settings->client_file)
		curl.set(handle, CURL_SSLCERT, settings->client_file);
	return http;
}

void http_free(struct http *http)
{
	if (!http)
		return;
	http->curl.cleanup(http->handle);
	http->curl.free_list(http->headers);
	free(http);
}

void http_post(struct http *http, const char *url, struct span body, struct http_reply *reply)
{
	const struct curl *curl = &http->curl;
	int64_t retry_after_s = 0;
	reply->status = 0;
	reply->text.len = 0;
	http->failure[0] = '\0';
	curl->set(http->handle, CURL_URL, url);
	curl->set(http->handle, CURL_POSTFIELDS, body.ptr);
	curl->set(http->handle, CURL_POSTFIELDSIZE_LARGE, (int64_t)body.len);
	curl->set(http->handle, CURL_WRITEDATA, &reply->text);
	int code = curl->perform(http->handle);
	curl->get(http->handle, CURL_INFO_RESPONSE_CODE, &reply->status);
	curl->get(http->handle, CURL_INFO_RETRY_AFTER, &retry_after_s);
	reply->retry_after_s = retry_after_s > 0 ? (uint64_t)retry_after_s : 0;
	if (code && !reply->status) {
		reply->text.len = 0;
		buffer_add_string(&reply->text,
				  http->failure[0] ? http->failure : curl->describe(code));
	}
}

void http_add_escaped(struct buffer *out, struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		char c = text.ptr[i];
		if (char_is_letter(c) || char_is_digit(c) || (c && strchr("-._~", c)))
			buffer_add_char(out, c);
		else
			buffer_printf(out, "%%%02X", (unsigned char)c);
	}
}
