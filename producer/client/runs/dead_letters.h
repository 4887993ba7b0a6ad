/* Lists the records that workers have set aside, and sends them out again. Everything here blocks.
 */
#pragma once

#include "producer/client/fleet/fleet.h"

struct dead_letter_options {
    const char *topic; /* Only the letters from this topic count. NULL for all. */
    row_handler *take; /* Gets what dead_letter_describe() gives, and "redriven_at". */
    void *context;
};

/* Exactly one of the three ways to choose must be used. */
struct redrive_choice {
    /* Borrowed. Those of their letters, and of their elements', that are yet to be redriven. */
    struct strings run_ids;
    bool takes_all;  /* All letters that are yet to be redriven. */
    bool has_offset; /* The letter at `offset`, even if it has been redriven. */
    int64_t offset;
};

int dead_letters_list(const struct fleet *fleet, const struct dead_letter_options *options,
                      struct error *err);
/* Hands each letter that is sent to `take`. A letter that cannot be sent, and a run id without a
 * letter, get a notice and count in *ret_failed. Each redrive is audited first, if the fleet has an
 * audit key. */
int dead_letters_redrive(const struct fleet *fleet, const struct dead_letter_options *options,
                         const struct redrive_choice *choice, size_t *ret_failed,
                         struct error *err);
