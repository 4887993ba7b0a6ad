/* Tells an author how a unit differs from the one that is published. No I/O happens here. */
#pragma once

#include "shared/unit/unit.h"

/* Gives a list such as "a.py has changed, b is new", for the caller to free. Each pack is that
 * unit's files; if the published ones could not be had, no file is named. */
char *difference_describe(const struct unit *published, struct slice published_pack,
                          const struct unit *ours, struct slice our_pack);
