/* The adapter that reads the schedules topic for the ticker, and sends its records. It opens no
 * client until the ticker needs one, so a fleet without schedules needs neither that topic nor its
 * ACLs. */
#pragma once

#include "shared/kafka/options.h"
#include "worker/core/engine.h"

/* Borrows `kafka` for as long as the loop runs. Free it once the engine's pool has stopped. */
struct schedule_log *schedule_log_new(struct engine *engine, const struct kafka_options *kafka,
                                      const char *fleet);
void schedule_log_free(struct schedule_log *log);

/* Fails unless the schedules topic is there. Blocks. */
int schedule_log_check(const struct kafka_options *kafka, const char *fleet, struct error *err);
