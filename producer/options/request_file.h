/* Reads the requests of `submit`, from its flags or from its --file. */
#pragma once

#include "producer/options/request_flags.h"
#include "producer/options/resume_file.h"

/* Adds the requests of --file, and opens `resume` for them; or else adds one request for `unit`. If
 * the batch is for a bound topic, `unit` may be NULL. */
int requests_from_flags(struct batch *batch, struct request_flags *flags, const char *unit,
                        struct resume_file *resume, struct error *err);
