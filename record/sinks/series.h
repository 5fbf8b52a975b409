/* Numbered files beside one path: "cpu.svg" gives "cpu.001.svg", "cpu.002.svg" and so on. */
#pragma once

#include "record/model/options.h"

/* The caller frees it. */
char *series_path(const char *base_path, unsigned number);
/* Of the files that are there, finished or not; 0 if there are none. */
unsigned series_last_number(const char *base_path);
/* Removes the oldest finished files until the rest are within the limits. The newest stays. */
/* Files with a higher number than `newest` are those of an earlier run, and stay. */
void series_prune(const char *base_path, unsigned newest, struct retention limits);
