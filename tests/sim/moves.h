/* The scenarios in which a partition moves while its records are running. */
#pragma once

void prepare_partition_moves(void);
void prepare_partition_comes_back(void);
void prepare_partition_moves_on(void);
void prepare_keeper_dies(void);
void prepare_keeper_stops(void);
void prepare_moved_run_cancelled(void);
void prepare_moved_run_retried(void);
void prepare_keeper_loses_redis(void);
void prepare_keeper_loses_kafka(void);
void prepare_move_without_redis(void);
void prepare_moved_run_ends_in_outage(void);
void prepare_conflict_with_claim(void);
void prepare_repeat_behind_kept_run(void);
void prepare_repeat_behind_lost_run(void);
void prepare_new_owner_without_redis(void);
/* A fault of Redis would excuse that in the other checks. */
void verify_no_overlap_was_excused(void);
