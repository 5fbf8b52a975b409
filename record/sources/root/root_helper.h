/* With --root, `sudo stackrecord ROOT_HELPER_FLAG` does the sampling, unwinding and naming, all of
 * which may need privilege. It runs no command and writes no file: it takes a request on stdin,
 * and gives the finished recording on stdout. It ends when its caller does.
 *
 *	caller: REQUEST                        END
 *	helper:         READY  PROGRESS...         RESULT      (or FAILURE at any point)
 */
#pragma once

#include "core/base/buffer.h"

#define ROOT_HELPER_FLAG "--record-for-caller"

enum root_message {
	ROOT_CLOSED, /* the other side has gone */
	ROOT_REQUEST,
	ROOT_READY,
	ROOT_PROGRESS,
	ROOT_END,
	ROOT_RESULT,
	ROOT_FAILURE,
};

bool root_send(int fd, enum root_message kind, struct span body);
/* Waits for a whole message, and replaces `body`. */
enum root_message root_receive(int fd, struct buffer *body);
bool root_has_message(int fd, int timeout_ms);

/* The helper's main(). Returns its exit status. */
int root_helper_serve(void);
