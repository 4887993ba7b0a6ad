/* What an audit record keeps of a run's content, where policy allows any. No I/O happens here. */
#pragma once

#include "shared/record/request.h"
#include "shared/unit/unit.h"
#include "worker/plan/secrets.h"

/* The limit on each part, as JSON. */
#define CAPTURE_BYTES_MAX (16 * KIB)
#define CAPTURE_ALL_BYTES_MAX (5 * CAPTURE_BYTES_MAX)

/* Gives an object with those of "program", "input", "output", "stdout" and "stderr" that the unit's
 * `audit_settings` ask for, and "incomplete", which lists those that are cut or left out; or NULL
 * if they ask for nothing. A stdout that carries the output counts as output too. `unit` is NULL
 * for `exec`. `result` is redacted already. `secrets` is NULL if the unit has some that were never
 * read, and then the request is left out. */
struct json *capture_content(const struct request *request, const struct unit *unit,
                             const struct secrets *secrets, const struct json *result);
