/* A hook sends every call of one function to a handler in the runtime, however the call was bound:
 * a jump replaces the function's first instructions, which move into the hook. */
#pragma once

#include "record/hooks/allocator_functions.h"

#define HOOK_MAX_PATCH_BYTES 5
#define HOOK_CODE_BYTES 80
/* How far beyond a function building its hook may want to look. */
#define HOOK_LOOKAHEAD_BYTES 16u

enum hook_handler {
	/* These take five arguments, and the hook as a sixth. */
	HOOK_ALLOCATE, /* the first argument is the size */
	HOOK_NEW,      /* likewise, with ALLOCATOR_THROWS */
	HOOK_RELEASE,
	HOOK_RESIZE, /* the old block, and then the size */
	/* For any signature, and changes no register. The hook is on the stack, or in x17. */
	HOOK_GENERAL,
	HOOK_HANDLER_COUNT,
};

/* All addresses are the hooked process's. */
struct hook {
	uint8_t code[HOOK_CODE_BYTES]; /* where the patch jumps to */
	uint64_t self, handler;
	uint64_t original; /* does what the function did */
	uint64_t nothrow;  /* an exception could not pass through a handler, so it calls this */
	uint64_t patch_addr;
	struct allocator_signature signature;
	uint8_t patch_size;
	uint8_t patch[HOOK_MAX_PATCH_BYTES], replaced[HOOK_MAX_PATCH_BYTES];
	/* Where in `code` the instruction at each byte of the patch has gone; 0 if none began
	 * there. */
	uint8_t moved_to[HOOK_MAX_PATCH_BYTES];
	uint8_t zeros[4]; /* instead of padding, since hooks are compared as bytes */
};

struct hook_request {
	const struct allocator_function *function;
	uint64_t bias; /* from ELF addresses to the process's */
	/* The function, and up to HOOK_LOOKAHEAD_BYTES of what follows it. */
	const uint8_t *code;
	size_t code_size;
	const uint64_t *handlers; /* by enum hook_handler */
};

/* Each completes a hook that has `self`, and says whether it could. */
bool hook_build_x86_64(struct hook *hook, const struct hook_request *request, bool is_general);
bool hook_build_aarch64(struct hook *hook, const struct hook_request *request, bool is_general);
