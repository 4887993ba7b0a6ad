/* The /etc of a launcher's runs: one copy in memory, which is made at the start and which every
 * slot mounts. It lies in a mount namespace that holds nothing else. Without root, a user namespace
 * of its own comes with that. Every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

struct etc {
    int mounts_fd;
    int users_fd; /* -1 under root. */
};

#define ETC_NONE ((struct etc){ -1, -1 })

/* `staging` is as for root_build(), and `shown` as for etc_copy(). The caller has no child. */
int etc_make(const char *staging, const struct strings *shown, struct etc *etc, struct error *err);
/* Gives a mount of the copy that is attached nowhere. The caller has no child, and is still in the
 * launcher's user namespace. */
int etc_open(const struct etc *etc, int *ret_fd, struct error *err);
void etc_done(struct etc *etc);
