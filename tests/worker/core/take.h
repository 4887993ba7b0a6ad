/* Takes tickets in tests that have a window and no scheduler. */
#pragma once

#include "worker/core/window.h"

/* Of the topic whose turn it is. NULL if no ticket is ready. */
static inline struct ticket *window_take(struct window *window)
{
    struct account *account = LIST_FIRST(&window->turns, struct account, in_turn);
    return account ? account_take(account) : NULL;
}
