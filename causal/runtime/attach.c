/* Decides whether this process is the one to profile, and keeps in touch with the launcher. */
#include "causal/runtime/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

struct shared *_Atomic runtime_shared;
static struct shared *parent_shared;
static pid_t own_pid;
static bool is_launchers_child;

static struct shared *map_shared(void)
{
	const char *path = getenv(SHARED_VARIABLE);
	int fd = path ? open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
	if (fd < 0)
		return NULL;
	struct stat status;
	struct shared *shared = MAP_FAILED;
	if (fstat(fd, &status) == 0 && status.st_size == sizeof *shared)
		shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (shared == MAP_FAILED)
		return NULL;
	if (shared->version == SHARED_VERSION)
		return shared;
	munmap(shared, sizeof *shared);
	return NULL;
}

static bool segment_holds(const struct dl_phdr_info *object, const ElfW(Phdr) * segment,
			  const void *address)
{
	return (uintptr_t)address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
}

/* Code with progress points holds the name that it passes to dlsym(). */
static int object_has_points(struct dl_phdr_info *object, size_t size, void *unused)
{
	static const char name[] = "_coz_get_counter";
	(void)size, (void)unused;
	bool found = false;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
			continue;
		if (segment_holds(object, segment, name))
			return false;
		found = found || memmem((void *)(object->dlpi_addr + segment->p_vaddr),
					segment->p_filesz, name, sizeof name - 1);
	}
	return found;
}

static bool has_ended(pid_t pid)
{
	return real_call(SYS_kill, pid, 0, 0, 0, 0, 0) != 0 && errno == ESRCH;
}

/* The launched process is profiled, through every exec, until a descendant with progress points
 * starts. That keeps the role while it lives, so scripts and build tools can start the program. */
static bool claim(struct shared *shared)
{
	int32_t owner = shared->owner_pid;
	if (owner == own_pid)
		return true;
	bool vacant = !shared->point_count || has_ended(owner);
	bool wanted = (is_launchers_child && !owner) || (vacant && !shared->ignore_points &&
							 dl_iterate_phdr(object_has_points, NULL));
	return wanted && atomic_compare_exchange_strong(&shared->owner_pid, &owner, own_pid);
}

/* A forked child is not paused, so its visits must not count. It still has pointers to the
 * counters, and gets memory of its own in their place. */
static void leave_to_parent(void)
{
	struct shared *shared = runtime_shared;
	if (!shared)
		return;
	int saved_errno = errno;
	runtime_shared = NULL;
	this_thread.ready = false;
	parent_shared = mremap(shared, 0, sizeof *shared, MREMAP_MAYMOVE);
	if (parent_shared == MAP_FAILED)
		parent_shared = NULL;
	(void)mmap(shared, sizeof *shared, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
	errno = saved_errno;
}

/* Linking with pthread_atfork() would ask for a function that only glibc has. */
static void call_in_children(void (*handler)(void))
{
	static void *_Atomic slot;
	if (real_find(&slot, "__register_atfork") || real_find(&slot, "pthread_atfork"))
		((int (*)(void *, void *, void (*)(void), void *))slot)(NULL, NULL, handler, NULL);
}

static void attach(void)
{
	struct shared *shared = map_shared();
	if (!shared)
		return;
	own_pid = getpid();
	is_launchers_child = getppid() == shared->launcher_pid;
	if (!claim(shared)) {
		munmap(shared, sizeof *shared);
		return;
	}
	shared->generation++;
	call_in_children(leave_to_parent);
	signals_install();
	runtime_shared = shared;
	threads_start();
}

__attribute__((constructor)) void runtime_attach(void)
{
	static atomic_flag tried = ATOMIC_FLAG_INIT;
	if (atomic_flag_test_and_set(&tried))
		return;
	int saved_errno = errno;
	attach();
	errno = saved_errno;
}

__attribute__((destructor)) static void finish_at_exit(void)
{
	thread_finish();
}

bool runtime_still_wanted(struct shared *shared)
{
	bool orphaned = is_launchers_child ? getppid() != shared->launcher_pid
					   : has_ended(shared->launcher_pid);
	if (!orphaned && !shared->over && shared->owner_pid == own_pid)
		return true;
	runtime_shared = NULL;
	return false;
}

void runtime_ring(struct shared *shared)
{
	shared->doorbell++;
	real_call(SYS_futex, (long)&shared->doorbell, FUTEX_WAKE, 1, 0, 0, 0);
}

struct shared *runtime_parent_shared(void)
{
	return parent_shared;
}

/* Other code may come to lie at the library's addresses. */
WRAPPER(int, dlclose, (void *handle))
{
	int result = REAL(dlclose)(handle);
	struct shared *shared = runtime_shared;
	if (shared)
		shared->generation++;
	return result;
}
