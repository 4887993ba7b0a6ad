/* Reloads: each worker's config file, the operator's edits and signals, the check that a run starts
 * under the newest config, and the scenarios. */
#pragma once

#include "tests/sim/job.h"
#include "tests/sim/process.h"

struct plan;

enum edit {
    EDIT_BY_CHANCE,
    EDIT_NOTHING,
    EDIT_CEILING,
    EDIT_BROKEN,
    EDIT_NEEDS_RESTART,
    EDIT_DROP_SHOP, /* Until the duration is over. */
    EDIT_COUNT,
};

/* The path of the worker's own copy of the config. */
const char *config_path_of(const struct process *process);
/* Whether the topic shop has ever been dropped from the worker's config. */
bool config_has_lacked_shop(const struct process *process);
/* Edits that copy, and sends SIGHUP. */
void reload_worker(struct process *process, enum edit edit, int64_t duration_us);
void check_config_is_current(const struct attempt *attempt, const struct plan *plan);

void prepare_reload_under_load(void);
void prepare_topic_dropped(void);
void verify_topic_dropped(void);
void prepare_topic_comes_back(void);
