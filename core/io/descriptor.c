#include "core/io/descriptor.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

bool descriptor_write(int fd, struct span bytes)
{
	while (bytes.len) {
		ssize_t count = write(fd, bytes.ptr, bytes.len);
		if (count >= 0)
			bytes = span_drop(bytes, (size_t)count);
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
		else if (errno != EINTR)
			return false;
	}
	return true;
}
