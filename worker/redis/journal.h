/* What workers tell each other, and operators, through Redis: each partition's handover, the runs
 * under way, and units' contracts. It is best effort: without Redis nothing here waits for long,
 * and a lost write only makes a run repeat. It has its own pipeline, so it never delays a lease. */
#pragma once

#include "shared/unit/unit.h"
#include "worker/core/window.h"
#include "worker/redis/pipeline.h"

struct journal;

/* Blocks until Redis answers. Borrows `address` and `fleet`. */
int journal_open(struct loop *loop, const struct redis_address *address, const char *fleet,
                 struct journal **ret_journal, struct error *err);
void journal_free(struct journal *journal);

/* How many calls await their answer, from journal_take() down to journal_note_position() below. */
size_t journal_backlog(const struct journal *journal);
/* `task` is posted whenever that number falls. */
void journal_notify(struct journal *journal, struct task *task);
/* Names this worker as the partition's owner, and fills in its handover, its position and its
 * `recalled_offset`. The partition must last until the answer comes. */
void journal_take(struct journal *journal, struct partition *partition, int64_t committed);
/* Updates a partition's notes as far as the `committed` offset allows. Gives true if it should be
 * called again later. */
bool journal_note(struct journal *journal, struct partition *partition, int64_t committed);
/* Writes a partition's last notes, and records that its owner left in good order. */
void journal_leave(struct journal *journal, struct partition *partition);
/* Writes a partition's position and commit offset, unless it has another owner by now. */
void journal_note_position(struct journal *journal, struct partition *partition);

/* What this worker says of a record that it keeps; see worker/core/kept.h. */
struct journal_entry {
    int64_t lease_ms; /* 0 once the record has ended here. Only then do the next two count. */
    bool is_finished;
    int64_t attempts;
    bool is_written; /* Redis has confirmed the last write. */

    char *topic;
    int32_t partition;
    char *record_field, *tried_field;
    char *key_field; /* NULL for a record without a key. */
};

struct journal_entry journal_entry_of(const struct ticket *ticket, int64_t lease_ms);
void journal_entry_done(struct journal_entry *entry);
/* Writes the entry, which must last until `done` has run. */
void journal_keep(struct journal *journal, struct journal_entry *entry, struct task *done);

/* Leases the ticket's Kafka key, or with a `lease_ms` of 0 ends that lease. The last two may be
 * NULL. */
void journal_lease_key(struct journal *journal, const struct ticket *ticket, int64_t lease_ms,
                       bool *ret_is_written, struct task *done);

/* Asks about the tickets that wait for an earlier owner of the partition, and ends each wait that
 * is over. If Redis has not answered for `patience_ms`, ends them all. */
void journal_look(struct journal *journal, const struct partition *partition, int64_t patience_ms,
                  struct task *done);

/* Sets how many workers' deaths the next owner will count against a record. `done` may be NULL. */
void journal_count_deaths(struct journal *journal, const struct ticket *ticket, int64_t deaths,
                          struct task *done);
/* Deletes what earlier owners have noted of the elements of a copy, which no commit would do. */
void journal_forget_elements(struct journal *journal, const struct ticket *parent);

/* Replaces this worker's list of runs, which lasts PRESENCE_LIFETIME_MS. NULL removes it. */
void journal_show_runs(struct journal *journal, const struct json *runs);
/* The same for its list of waits, which lasts WAITS_LIFETIME_MS. */
void journal_show_waits(struct journal *journal, const struct json *waits);
/* The same for the worker's pulse, which lasts PULSE_LIFETIME_MS. */
void journal_show_pulse(struct journal *journal, const struct json *pulse);
/* Whether Redis has answered the last call. */
bool journal_is_reachable(const struct journal *journal);

/* Stores a unit's output contract in Redis for `lifetime_ms`, unless that was just done. The unit
 * must last as long as the journal. */
void journal_show_contract(struct journal *journal, const struct unit *unit, int64_t lifetime_ms);
/* Call it when the units are replaced, as the journal knows each by its address. */
void journal_forget_contracts(struct journal *journal);
