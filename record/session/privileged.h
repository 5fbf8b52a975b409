/* The part of the recorder that runs under sudo. See record/sources/root/wire.h. */
#pragma once

#include "record/sources/root/wire.h"

/* Its main(). Returns the exit status. */
int privileged_serve(void);
