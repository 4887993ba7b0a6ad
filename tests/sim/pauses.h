/* Pausing topics: the operator's orders, the check that workers obey them, and the scenarios. */
#pragma once

#include "tests/sim/job.h"

/* Pauses the topic now, and resumes it after the duration. */
void pause_topic(const char *topic, int64_t duration_us);
/* Whether its topic has been paused at some time since it was sent. */
bool job_has_met_pause(const struct job *job);
void check_not_paused(const struct attempt *attempt);

void prepare_paused_topic(void);
void prepare_pause_outlasts_workers(void);
void prepare_paused_backlog(void);
void verify_paused_backlog(void);
