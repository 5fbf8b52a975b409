#include "record/hooks/hook_page.h"

static enum hook_handler handler_for(struct allocator_signature signature)
{
	if (signature.count || signature.traits & ~ALLOCATOR_THROWS)
		return HOOK_GENERAL;
	if (!signature.released && signature.size == 1)
		return signature.traits ? HOOK_NEW : HOOK_ALLOCATE;
	if (signature.released == 1 && signature.size == 2 && !signature.traits)
		return HOOK_RESIZE;
	return signature.released == 1 && !signature.size ? HOOK_RELEASE : HOOK_GENERAL;
}

/* A free() that is a lone `ret` has no room for a jump, but it gives nothing back either. */
static bool is_dispensable(const struct hook_request *request)
{
	return request->function->signature.traits & (ALLOCATOR_EXITS | ALLOCATOR_EXECUTES) ||
	       (request->function->size == 1 && request->code[0] == 0xc3);
}

bool hook_page_add(struct hook_page *page, const struct hook_request *request)
{
	const struct allocator_function *function = request->function;
	if (page->count == ALLOCATOR_MAX_FUNCTIONS || request->code_size < function->size ||
	    (function->signature.traits & ALLOCATOR_THROWS && !function->nothrow_vaddr))
		return false;
	enum hook_handler handler = handler_for(function->signature);
	struct hook *hook = &page->hooks[page->count];
	*hook = (struct hook){
		.self = page->addr + (uint64_t)((char *)hook - (char *)page),
		.handler = request->handlers[handler],
		.nothrow = function->nothrow_vaddr ? function->nothrow_vaddr + request->bias : 0,
		.signature = function->signature,
	};
#if defined(__aarch64__)
	bool built = hook_build_aarch64(hook, request, handler == HOOK_GENERAL);
#else
	bool built = hook_build_x86_64(hook, request, handler == HOOK_GENERAL);
#endif
	page->count += built;
	return built || is_dispensable(request);
}
