#include "symbols/generated/listed.h"

#include "symbols/module/module_kinds.h"

/* A frame lies in the middle of its bytes, since a return address is one past its frame. */
#define FRAME_BYTES 16

struct listed_frame {
	name_id name, file;
	uint32_t line;
};

struct listed {
	struct module module;
	struct names *frames; /* the bytes of each struct listed_frame */
};

static void add_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	const struct names *all = ((struct listed *)module)->frames;
	if (elf_vaddr / FRAME_BYTES >= names_count(all))
		return;
	struct listed_frame frame;
	memcpy(&frame, names_text(all, (name_id)(elf_vaddr / FRAME_BYTES)).ptr, sizeof frame);
	const char *file =
		frame.file == NAME_NONE ? NULL : names_text(module->strings, frame.file).ptr;
	ARRAY_PUSH(frames,
		   (struct symbol_frame){.name = names_text(module->strings, frame.name).ptr,
					 .file = file,
					 .line = frame.line});
}

static enum module_status assess(struct module *module, struct buffer *out)
{
	(void)module;
	(void)out;
	return MODULE_COMPLETE;
}

static void release(struct module *module)
{
	names_free(((struct listed *)module)->frames);
}

struct module *listed_new(const char *path, const struct symbol_options *options)
{
	static const struct module_methods methods = {
		.add_frames = add_frames, .assess = assess, .release = release};
	struct module *module =
		module_new(sizeof(struct listed), &methods, MODULE_FILE, path, options);
	((struct listed *)module)->frames = names_new();
	return module;
}

uint64_t listed_add(struct module *module, const char *name, const char *file, uint32_t line)
{
	module_lock_names(module);
	struct listed_frame frame = {
		names_intern(module->strings, span_of(name)),
		file ? names_intern(module->strings, span_of(file)) : NAME_NONE, line};
	uint64_t index = names_intern(((struct listed *)module)->frames,
				      (struct span){(const char *)&frame, sizeof frame});
	pthread_mutex_unlock(&module->names_lock);
	return index * FRAME_BYTES + FRAME_BYTES / 2;
}
