/* What workers tell each other, and operators, through Redis: each partition's handover, the runs
 * that are in hand, and units' contracts. It is best effort: without Redis nothing here holds
 * anything up for long, and what is lost only makes a run repeat. It has a pipeline of its own, so
 * it never delays a lease. */
#pragma once

#include "shared/unit/unit.h"
#include "worker/core/window.h"
#include "worker/redis/pipeline.h"

struct journal;

/* Blocks until Redis answers. Borrows `fleet` and what `redis` points to. */
int journal_open(const struct pipeline_options *redis, const char *fleet,
                 struct journal **ret_journal, struct error *err);
void journal_free(struct journal *journal);

/* How many of the calls up to journal_end_keeping() are unanswered. */
size_t journal_backlog(const struct journal *journal);
/* `task` is posted whenever that number falls. */
void journal_notify(struct journal *journal, struct task *task);
/* Fills in the handover, the position and `recalled_offset` of a partition, which must last until
 * then, and notes that it has an owner. */
void journal_take(struct journal *journal, struct partition *partition, int64_t committed);
/* Brings a partition's notes as far up to date as the `committed` offset lets it. Gives whether it
 * should be called again. */
bool journal_note(struct journal *journal, struct partition *partition, int64_t committed);
/* Writes its last notes, and that its owner did not die. */
void journal_leave(struct journal *journal, struct partition *partition);
/* Writes its position and its commit offset, unless it has another owner by now. */
void journal_note_position(struct journal *journal, struct partition *partition);
/* Tells the partition's next owners to leave a record to this worker, for `lease_ms`. */
void journal_keep(struct journal *journal, const struct ticket *ticket, int64_t lease_ms);
void journal_end_keeping(struct journal *journal, const struct ticket *ticket, bool is_finished);

/* Asks what has become of a partition's tickets that an earlier owner has kept, and ends the wait
 * for each that is no longer running there. Without an answer it ends the wait for all. */
void journal_look(struct journal *journal, const struct partition *partition, struct task *done);

/* Sets how many deaths the next owner will hold against a record. `done` may be NULL. */
void journal_count_deaths(struct journal *journal, const struct ticket *ticket, int64_t deaths,
                          struct task *done);

/* Replaces this worker's list of runs, which lasts PRESENCE_LIFETIME_MS. NULL removes it. */
void journal_show_runs(struct journal *journal, const struct json *runs);
/* Likewise its pulse, which lasts PULSE_LIFETIME_MS. */
void journal_show_pulse(struct journal *journal, const struct json *pulse);
/* Whether Redis has taken the last of either. */
bool journal_is_reachable(const struct journal *journal);

/* Keeps a unit's output contract in Redis for `lifetime_ms`, unless it has just done so. The unit
 * lasts as long as the journal. */
void journal_show_contract(struct journal *journal, const struct unit *unit, int64_t lifetime_ms);
