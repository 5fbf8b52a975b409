#include "record/process/descendants.h"

#include "record/process/procfs.h"

#include <unistd.h>

struct kin {
	pid_t pid, parent;
};

void descendants_find(const struct pid_list *roots, pid_t caller, struct pid_list *found)
{
	ARRAY(struct kin) others = {0};
	struct buffer scratch = {0};
	procfs_processes(found);
	for (size_t i = 0; i < found->count; i++) {
		pid_t pid = found->items[i];
		if (pid != getpid() && pid != caller && !pid_list_has(roots, pid))
			ARRAY_PUSH(&others, (struct kin){pid, procfs_parent(pid, &scratch)});
	}
	found->count = 0;
	for (size_t next = 0; next < roots->count + found->count; next++) {
		pid_t parent = next < roots->count ? roots->items[next]
						   : found->items[next - roots->count];
		for (size_t i = 0; i < others.count; i++) {
			if (others.items[i].parent != parent)
				continue;
			others.items[i].parent = 0;
			if (procfs_is_alive(others.items[i].pid))
				ARRAY_PUSH(found, others.items[i].pid);
		}
	}
	buffer_release(&scratch);
	free(others.items);
}
