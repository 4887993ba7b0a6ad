/* Limits on a single process. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

/* Never raises the hard limit. Allocates nothing, and leaves the cause in errno. */
int rlimit_lower(enum __rlimit_resource resource, int64_t soft, int64_t hard);
