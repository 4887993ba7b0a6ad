/* What the warm parents of one launcher share: their plugin, and the seats. --warm-python sets the
 * number of seats, and a slot must hold a seat to have parents. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"
#include "shared/base/strings.h"

/* Zeroed, it has no seats, and every run starts cold. */
struct warm_pool {
    int64_t seats;
    const char *python;
    const struct strings *prefixes; /* The folders outside /usr that it reads. */
    int plugin_fd;
    int seats_fd;
};

/* Borrows `python` and `prefixes`. A parent holds capabilities, so under root this fails unless
 * root alone can change the prefixes. */
int warm_pool_open(struct warm_pool *pool, int64_t seats, const char *python,
                   const struct strings *prefixes, struct error *err);
void warm_pool_done(struct warm_pool *pool);

/* A seat is the calling process's until it leaves it or ends. Neither blocks. */
bool warm_pool_take_seat(const struct warm_pool *pool);
void warm_pool_leave_seat(const struct warm_pool *pool);
