#include "record/sources/heap/heap_ledger.h"

#include <math.h>

/* Keeps the sums far from overflow, whatever a program scribbles into the channel. */
#define MAX_BLOCK_BYTES 0x1p48

struct block {
	uint64_t bytes; /* the estimate that its sample stands for */
	uint32_t site;
	uint32_t stack;				 /* RECORDING_NONE until it is settled */
	const struct heap_allocation *unsettled; /* NULL once it is settled or removed */
};

struct amount {
	uint64_t bytes, blocks;
};

/* `at_peak` is brought up to date only when `live` is about to change: if there has been a new peak
 * since the last change, `live` is what the stack held then. */
struct holding {
	struct amount live, at_peak, left_behind;
	uint64_t peak_number;
	uint64_t first_ns; /* a time at which the stack's code was mapped */
};

struct heap_ledger {
	struct recording *recording;
	enum heap_view view;
	heap_unwinder *unwind;
	void *context;

	ARRAY(struct block) blocks;
	ARRAY(uint32_t) spare_blocks, unsettled_blocks;
	ARRAY(struct holding) holdings; /* by stack */
	uint64_t live_bytes, peak_bytes, total_bytes, peak_number;
	bool is_at_peak;
	uint32_t site_blocks[HEAP_SITE_COUNT];
};

struct heap_ledger *heap_ledger_new(struct recording *recording, heap_unwinder *unwind,
				    void *context)
{
	struct heap_ledger *ledger = mem_zalloc(1, sizeof *ledger);
	ledger->recording = recording;
	ledger->view = recording->options->heap;
	ledger->unwind = unwind;
	ledger->context = context;
	return ledger;
}

void heap_ledger_free(struct heap_ledger *ledger)
{
	if (!ledger)
		return;
	free(ledger->blocks.items);
	free(ledger->spare_blocks.items);
	free(ledger->unsettled_blocks.items);
	free(ledger->holdings.items);
	free(ledger);
}

/* A sample that is taken with probability p stands for 1/p blocks. */
static uint64_t estimate_bytes(const struct heap_allocation *allocation)
{
	double bytes = (double)allocation->bytes;
	double estimate =
		allocation->thinning * bytes / -expm1(-bytes / (double)allocation->interval);
	return estimate < MAX_BLOCK_BYTES ? (uint64_t)(estimate + 0.5) : 0;
}

static void add_amount(struct amount *amount, const struct block *block)
{
	amount->bytes += block->bytes;
	amount->blocks++;
}

static void remove_amount(struct amount *amount, const struct block *block)
{
	amount->bytes -= block->bytes;
	amount->blocks--;
}

static struct holding *holding_of(struct heap_ledger *ledger, uint32_t stack)
{
	while (ledger->holdings.count <= stack)
		ARRAY_PUSH(&ledger->holdings, (struct holding){0});
	struct holding *holding = &ledger->holdings.items[stack];
	if (holding->peak_number != ledger->peak_number) {
		holding->at_peak = holding->live;
		holding->peak_number = ledger->peak_number;
	}
	return holding;
}

static struct holding *settle_block(struct heap_ledger *ledger, struct block *block)
{
	block->stack = ledger->unwind(ledger->context, block->unsettled);
	struct holding *holding = holding_of(ledger, block->stack);
	if (!holding->first_ns)
		holding->first_ns = block->unsettled->record.time_ns;
	block->unsettled = NULL;
	return holding;
}

void heap_ledger_settle(struct heap_ledger *ledger)
{
	for (size_t i = 0; i < ledger->unsettled_blocks.count; i++) {
		struct block *block = &ledger->blocks.items[ledger->unsettled_blocks.items[i]];
		if (block->unsettled)
			add_amount(&settle_block(ledger, block)->live, block);
	}
	ledger->unsettled_blocks.count = 0;
}

/* Before anything is taken away. */
static void mark_peak(struct heap_ledger *ledger)
{
	if (ledger->is_at_peak && ledger->view == HEAP_PEAK) {
		heap_ledger_settle(ledger);
		ledger->peak_number++;
	}
	ledger->is_at_peak = false;
}

static void count_bytes(struct heap_ledger *ledger, struct heap_account *account, uint64_t bytes)
{
	ledger->total_bytes += bytes;
	account->bytes += bytes;
	if (account->bytes > account->most_bytes)
		account->most_bytes = account->bytes;
	if (!account->ended && (ledger->live_bytes += bytes) > ledger->peak_bytes) {
		ledger->peak_bytes = ledger->live_bytes;
		ledger->is_at_peak = true;
	}
}

void heap_ledger_add(struct heap_ledger *ledger, struct heap_account *account,
		     const struct heap_allocation *allocation)
{
	const struct channel_record *record = &allocation->record;
	struct block block = {estimate_bytes(allocation), allocation->site % HEAP_SITE_COUNT,
			      RECORDING_NONE, allocation};
	heap_ledger_remove(ledger, account, record->value);
	count_bytes(ledger, account, block.bytes);
	if (ledger->view == HEAP_TOTAL) {
		uint32_t stack = ledger->unwind(ledger->context, allocation);
		recording_add_sample(
			ledger->recording,
			(struct recording_sample){record->time_ns, block.bytes, stack});
		return;
	}

	uint32_t index = (uint32_t)ledger->blocks.count;
	if (ledger->spare_blocks.count)
		index = ledger->spare_blocks.items[--ledger->spare_blocks.count];
	else
		ARRAY_PUSH(&ledger->blocks, block);
	if (account->ended) {
		add_amount(&settle_block(ledger, &block)->left_behind, &block);
	} else {
		ledger->site_blocks[block.site]++;
		ARRAY_PUSH(&ledger->unsettled_blocks, index);
	}
	ledger->blocks.items[index] = block;
	intmap_put(&account->blocks, record->value, index);
}

static void remove_live(struct heap_ledger *ledger, struct block *block)
{
	mark_peak(ledger);
	ledger->live_bytes -= block->bytes;
	ledger->site_blocks[block->site]--;
	if (!block->unsettled)
		remove_amount(&holding_of(ledger, block->stack)->live, block);
	block->unsettled = NULL;
}

void heap_ledger_remove(struct heap_ledger *ledger, struct heap_account *account, uint64_t address)
{
	uint32_t index = intmap_get(&account->blocks, address);
	if (index >= ledger->blocks.count)
		return;
	struct block *block = &ledger->blocks.items[index];
	if (account->ended)
		remove_amount(&holding_of(ledger, block->stack)->left_behind, block);
	else
		remove_live(ledger, block);
	account->bytes -= block->bytes;
	intmap_remove(&account->blocks, address);
	ARRAY_PUSH(&ledger->spare_blocks, index);
}

void heap_ledger_rename(struct heap_ledger *ledger, struct heap_account *account, uint64_t address,
			uint64_t new_address)
{
	uint32_t index = intmap_get(&account->blocks, address);
	if (index == INTMAP_NONE)
		return;
	heap_ledger_remove(ledger, account, new_address);
	intmap_remove(&account->blocks, address);
	intmap_put(&account->blocks, new_address, index);
}

void heap_ledger_end(struct heap_ledger *ledger, struct heap_account *account)
{
	if (account->ended)
		return;
	heap_ledger_settle(ledger);
	for (size_t i = 0; i < account->blocks.capacity; i++) {
		uint32_t index = account->blocks.slots[i].value;
		if (index == INTMAP_NONE)
			continue;
		struct block *block = &ledger->blocks.items[index];
		remove_live(ledger, block);
		add_amount(&holding_of(ledger, block->stack)->left_behind, block);
	}
	account->ended = true;
}

void heap_ledger_close(struct heap_ledger *ledger, struct heap_account *account)
{
	for (size_t i = 0; i < account->blocks.capacity; i++) {
		uint32_t index = account->blocks.slots[i].value;
		if (index == INTMAP_NONE)
			continue;
		if (!account->ended)
			remove_live(ledger, &ledger->blocks.items[index]);
		ARRAY_PUSH(&ledger->spare_blocks, index);
	}
	intmap_release(&account->blocks);
	*account = (struct heap_account){0};
}

uint64_t heap_ledger_peak_bytes(const struct heap_ledger *ledger)
{
	return ledger->peak_bytes;
}

uint64_t heap_ledger_total_bytes(const struct heap_ledger *ledger)
{
	return ledger->total_bytes;
}

const uint32_t *heap_ledger_site_blocks(const struct heap_ledger *ledger)
{
	return ledger->site_blocks;
}

void heap_ledger_fill(struct heap_ledger *ledger, bool with_ended)
{
	if (ledger->view == HEAP_TOTAL)
		return;
	heap_ledger_settle(ledger);
	mark_peak(ledger);
	recording_clear_samples(ledger->recording);
	uint64_t blocks = 0;
	for (uint32_t stack = 0; stack < ledger->holdings.count; stack++) {
		const struct holding *holding = holding_of(ledger, stack);
		struct amount amount = ledger->view == HEAP_PEAK ? holding->at_peak : holding->live;
		if (ledger->view == HEAP_LIVE && with_ended) {
			amount.bytes += holding->left_behind.bytes;
			amount.blocks += holding->left_behind.blocks;
		}
		if (amount.bytes)
			recording_add_sample(
				ledger->recording,
				(struct recording_sample){holding->first_ns, amount.bytes, stack});
		blocks += amount.bytes ? amount.blocks : 0;
	}
	/* A stack's blocks were added as one sample. */
	ledger->recording->sample_count = blocks;
}
