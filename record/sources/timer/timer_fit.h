/* Whether the timer runtime can work here, and in a given program. */
#pragma once

#include "core/base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Each gives false, with the cause as a clause that can follow "because". */

bool timer_fits_machine(struct error *why_not);
/* Looks for the command as execvp() does, and for a script's interpreter. One that cannot be found
 * or read fits, since starting it will tell more. */
bool timer_fits_command(const char *command, struct error *why_not);
bool timer_fits_file(const char *path, struct error *why_not);

/* In Hz: the scheduler's tick, at which alone a CPU timer can fire. */
unsigned timer_highest_frequency(void);
/* The interval to set for a rate in Hz, or for the highest if that is 0. */
uint64_t timer_interval_ns(unsigned frequency);
