/* Keeps a run from leaving a set-uid or set-gid file in a mount or a volume, which the engine's
 * seccomp profile allows. The filter is written out here, as the guest has no libraries. */
#pragma once

#include "shared/base/buffer.h"

/* A BPF program for filter_load(). It allows all else. */
struct buffer setuid_filter(void);
