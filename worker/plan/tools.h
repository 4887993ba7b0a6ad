/* The plan of a `tool` request, and the text that answers it. No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

void tools_compile(const struct plan_spec *spec, struct plan *plan);

/* Takes a result that has its verdict and streams, and adds the output. */
void tools_write(const struct plan *plan, const struct outcome *outcome,
                 const struct secrets *secrets, struct json *result);

enum saving {
    SAVING_DONE, /* But for what the result's `workspace` lists as left out. */
    SAVING_FAILED,
    SAVING_UNKNOWN, /* Its worker was lost, and may yet come back. */
};

/* Ends the text with what the workspace has not kept, if anything. Takes a result that has its last
 * verdict and its `workspace`, and makes an output if that has none. */
void tools_tell_of_saving(enum saving saving, struct json *result);
/* Ends the text, if there is one, with the news that a sandbox which was kept alive has gone. */
void tools_tell_of_lost_sandbox(struct json *result);
