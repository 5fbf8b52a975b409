/* How far apart to take samples. */
#pragma once

#include <stdint.h>

/* In nanoseconds: a little longer than the rate asks for, by an amount that is drawn anew each
 * time. With a fixed one, a program whose loop has that period is always found in the same place.
 */
uint64_t interval_off_beat_ns(unsigned frequency);
