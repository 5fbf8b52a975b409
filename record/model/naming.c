#include "record/model/naming.h"

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "record/model/worker.h"

struct place {
	struct place *next; /* in a list of those that wait */
	uint64_t elf_vaddr;
	uint32_t number;
	struct address_names names;
};

/* A module has one lock for names, so each is worked on by one thread at a time. */
struct module_work {
	struct module *module;
	struct intmap places; /* elf_vaddr to an index in naming.places */
	struct place *added, **added_end;
	/* Under the lock. */
	struct place *started;
	bool wants_preparing, taken;
	struct arena frames; /* belongs to whoever has taken the module */
};

struct naming {
	struct arena arena;
	ARRAY(struct place *) places;
	ARRAY(uint32_t) place_of_address;
	ARRAY(struct module_work *) by_module_index;
	bool any_added;

	struct worker worker;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	ARRAY(struct module_work *) modules;
	size_t taken_count;
	bool closing;
};

static const struct symbol_frame no_name;

struct naming *naming_new(void)
{
	struct naming *naming = mem_zalloc(1, sizeof *naming);
	pthread_mutex_init(&naming->lock, NULL);
	pthread_cond_init(&naming->changed, NULL);
	/* Place 0 stands for every address that lies in no module. */
	struct place *nowhere = arena_alloc(&naming->arena, sizeof *nowhere);
	*nowhere = (struct place){.names = {&no_name, 1}};
	ARRAY_PUSH(&naming->places, nowhere);
	return naming;
}

void naming_free(struct naming *naming)
{
	if (!naming)
		return;
	pthread_mutex_lock(&naming->lock);
	naming->closing = true;
	pthread_cond_broadcast(&naming->changed);
	pthread_mutex_unlock(&naming->lock);
	worker_join(&naming->worker);

	for (size_t i = 0; i < naming->modules.count; i++) {
		intmap_release(&naming->modules.items[i]->places);
		arena_release(&naming->modules.items[i]->frames);
	}
	free(naming->modules.items);
	free(naming->by_module_index.items);
	free(naming->place_of_address.items);
	free(naming->places.items);
	arena_release(&naming->arena);
	pthread_cond_destroy(&naming->changed);
	pthread_mutex_destroy(&naming->lock);
	free(naming);
}

static struct module_work *work_for(struct naming *naming, struct module *module)
{
	uint32_t index = module_index(module);
	while (naming->by_module_index.count <= index)
		ARRAY_PUSH(&naming->by_module_index, NULL);
	struct module_work *work = naming->by_module_index.items[index];
	if (!work) {
		work = naming->by_module_index.items[index] =
			arena_alloc(&naming->arena, sizeof *work);
		*work = (struct module_work){.module = module, .added_end = &work->added};
		pthread_mutex_lock(&naming->lock);
		ARRAY_PUSH(&naming->modules, work);
		pthread_mutex_unlock(&naming->lock);
	}
	return work;
}

static uint32_t place_in(struct naming *naming, struct module_work *work, uint64_t elf_vaddr)
{
	uint32_t number = intmap_get(&work->places, elf_vaddr);
	if (number != INTMAP_NONE)
		return number;
	struct place *place = arena_alloc(&naming->arena, sizeof *place);
	*place = (struct place){.elf_vaddr = elf_vaddr, .number = (uint32_t)naming->places.count};
	ARRAY_PUSH(&naming->places, place);
	intmap_put(&work->places, elf_vaddr, place->number);
	*work->added_end = place;
	work->added_end = &place->next;
	naming->any_added = true;
	return place->number;
}

void naming_add(struct naming *naming, struct module *module, uint64_t elf_vaddr)
{
	uint32_t number = module ? place_in(naming, work_for(naming, module), elf_vaddr) : 0;
	ARRAY_PUSH(&naming->place_of_address, number);
}

static struct address_names copy_names(struct arena *arena, struct address_names names)
{
	size_t size = names.count * sizeof *names.frames;
	names.frames = memcpy(arena_alloc(arena, size), names.frames, size);
	return names;
}

void naming_supply(struct naming *naming, uint32_t address, struct address_names names)
{
	struct place *place = naming->places.items[naming_place(naming, address)];
	if (!place->names.count)
		place->names = copy_names(&naming->arena, names);
}

static int compare_addresses(const void *a, const void *b)
{
	uint64_t first = (*(struct place *const *)a)->elf_vaddr;
	uint64_t second = (*(struct place *const *)b)->elf_vaddr;
	return (first > second) - (first < second);
}

/* In the order of addresses, so that each part of the debug info is visited once. */
static void look_up(struct module_work *work, struct place *places)
{
	ARRAY(struct place *) unnamed = {0};
	for (struct place *place = places; place; place = place->next)
		if (!place->names.count)
			ARRAY_PUSH(&unnamed, place);
	mem_sort(unnamed.items, unnamed.count, sizeof(struct place *), compare_addresses);

	struct symbol_frames found = {0};
	for (size_t i = 0; i < unnamed.count; i++) {
		module_frames(work->module, unnamed.items[i]->elf_vaddr, &found);
		unnamed.items[i]->names =
			copy_names(&work->frames, (struct address_names){found.items, found.count});
	}
	free(found.items);
	free(unnamed.items);
}

/* Called with the lock, which it lets go of meanwhile. False if there was nothing to take. */
static bool work_on_a_module(struct naming *naming)
{
	struct module_work *work = NULL;
	for (size_t i = 0; !work && i < naming->modules.count; i++) {
		struct module_work *next = naming->modules.items[i];
		if (!next->taken && (next->started || next->wants_preparing))
			work = next;
	}
	if (!work)
		return false;

	struct place *places = work->started;
	work->started = NULL;
	work->wants_preparing = false;
	work->taken = true;
	naming->taken_count++;
	pthread_mutex_unlock(&naming->lock);
	if (places)
		look_up(work, places);
	else
		module_prepare(work->module);
	pthread_mutex_lock(&naming->lock);
	work->taken = false;
	naming->taken_count--;
	pthread_cond_broadcast(&naming->changed);
	return true;
}

static void run(void *context)
{
	struct naming *naming = context;
	pthread_mutex_lock(&naming->lock);
	while (!naming->closing)
		if (!work_on_a_module(naming))
			pthread_cond_wait(&naming->changed, &naming->lock);
	pthread_mutex_unlock(&naming->lock);
}

/* Without a thread, naming_finish() does all the work. */
static void wake(struct naming *naming)
{
	struct error ignored;
	if (!naming->worker.running)
		worker_start(&naming->worker, "naming", run, naming, &ignored);
	pthread_cond_broadcast(&naming->changed);
}

void naming_prepare(struct naming *naming, struct module *module)
{
	struct module_work *work = work_for(naming, module);
	pthread_mutex_lock(&naming->lock);
	work->wants_preparing = true;
	wake(naming);
	pthread_mutex_unlock(&naming->lock);
}

/* Called with the lock. A runtime may name its generated code late, so that waits for the end. */
static void hand_over(struct naming *naming, bool at_end)
{
	for (size_t i = 0; i < naming->modules.count; i++) {
		struct module_work *work = naming->modules.items[i];
		if (at_end)
			work->wants_preparing = false;
		if (!work->added || (!at_end && module_kind(work->module) == MODULE_JIT))
			continue;
		*work->added_end = work->started;
		work->started = work->added;
		work->added = NULL;
		work->added_end = &work->added;
	}
	naming->any_added = false;
	wake(naming);
}

void naming_start(struct naming *naming)
{
	if (!naming->any_added)
		return;
	pthread_mutex_lock(&naming->lock);
	hand_over(naming, false);
	pthread_mutex_unlock(&naming->lock);
}

void naming_finish(struct naming *naming)
{
	pthread_mutex_lock(&naming->lock);
	hand_over(naming, true);
	for (;;) {
		if (work_on_a_module(naming))
			continue;
		if (!naming->taken_count)
			break;
		pthread_cond_wait(&naming->changed, &naming->lock);
	}
	pthread_mutex_unlock(&naming->lock);
}

uint32_t naming_place(const struct naming *naming, uint32_t address)
{
	return naming->place_of_address.items[address];
}

size_t naming_place_count(const struct naming *naming)
{
	return naming->places.count;
}

struct address_names naming_get(const struct naming *naming, uint32_t address)
{
	return naming->places.items[naming_place(naming, address)]->names;
}
