/* Tunes the allocator for a short run that builds a large profile. */
#pragma once

/* Fresh pages cost much of such a run. This has freed memory used again by any thread, and
 * all but the first few megabytes come in huge pages where the system allows. Call it once, before
 * any thread is started. */
void malloc_tune_for_burst(void);
