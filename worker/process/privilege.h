/* Limits the rights of the worker's own process, and raises its limit on descriptors. */
#pragma once

#include <stddef.h>

#include "shared/base/error.h"

/* If the process is root's, gives the folder `owned_fd` to `user` and becomes that user for good.
 * NULL stands for "runfleet", or else "nobody". Either way, no other process of the user can then
 * read this one's memory. */
int privilege_drop(const char *user, int owned_fd, struct error *err);

/* Raises the limit on descriptors, and fails unless it is enough for `slots`. */
int privilege_reserve_descriptors(size_t slots, struct error *err);
