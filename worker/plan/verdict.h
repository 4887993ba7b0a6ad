/* What an outcome means. No I/O happens here. */
#pragma once

#include "shared/unit/unit.h"
#include "worker/plan/plan.h"
#include "worker/plan/secrets.h"

enum progress {
    PROGRESS_NEVER_STARTED, /* Provably. */
    PROGRESS_UNKNOWN,       /* It may have started, and nobody saw it end. */
    PROGRESS_ENDED,
};

enum progress verdict_progress(const struct plan *plan, const struct outcome *outcome);
/* Whether every step has ended, and no signal has killed the last. */
bool verdict_is_whole(const struct plan *plan, const struct outcome *outcome);

/* Fails with the reason why the main step did not run to a clean end. With `any_end_will_do`, an
 * exit code or a signal of its own making is no failure. */
int verdict_of_steps(const struct plan *plan, const struct outcome *outcome, bool any_end_will_do,
                     struct error *err);

/* Gives the reason why a resident has ended before its first call. */
void verdict_of_load(const struct plan *plan, const struct outcome *outcome, struct error *err);

/* As verdict_of_steps() for one command, whatever came before it. */
int verdict_of_command(const struct plan *plan, const struct outcome *outcome, size_t index,
                       bool any_end_will_do, struct error *err);
/* Fails unless the step of that kind, which follows the main step, has done its work. The error is
 * `code` if the step ran and failed. */
int verdict_of_helper(const struct plan *plan, const struct outcome *outcome, enum step_kind kind,
                      enum error_code code, struct error *err);

/* Adds a sentence to the message for each limit that the run came up against. */
void verdict_add_limits_met(const struct plan *plan, const struct outcome *outcome,
                            struct error *err);

/* Puts a step's streams, exit code and signal into a result. */
void verdict_write_step(const struct outcome *outcome, size_t index, const struct secrets *secrets,
                        struct json *result);
/* Puts a stream, and whether it is whole, into a result. `key` is "stdout" or "stderr". */
void verdict_write_stream(struct json *result, const char *key, const struct capture *capture,
                          const struct secrets *secrets);

/* Fills in a result: verdict, output, streams, usage and sandbox. `unit` may be NULL. None
 * of `secrets` gets in. Checking the output's contract may take long. */
void verdict_write(const struct plan *plan, const struct outcome *outcome, const struct unit *unit,
                   const struct secrets *secrets, struct json *result);
