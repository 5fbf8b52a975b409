/* For programs that test the runtime's accounting without measuring anything: they put delays in
 * the ledger themselves. A thread that should be excused is given an hour's debt, and one that
 * should pay is seen to take at least as long as it owes. */
#pragma once

#include <stdint.h>

/* The calling thread comes to owe exactly this much, and every other an hour more. */
void probe_add_debts(uint64_t own_ms);
/* Returns once every other thread sleeps in the kernel. */
void probe_await_sleepers(void);
