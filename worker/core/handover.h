/* What a partition's last owner left for the next: which records past the committed offset are
 * finished (see notes.h), which that owner is still running, and which were in hand when workers
 * died. */
#pragma once

#include "worker/core/kept.h"
#include "worker/core/notes.h"

/* What becomes of a record that was in hand when so many workers died; see suspect.h. */
#define DEATHS_TO_SUSPECT 1 /* It runs beside no other suspect. */
#define DEATHS_TO_ISOLATE 2 /* It runs alone. */
#define DEATHS_TO_REFUSE 3  /* It becomes a dead letter. */
#define DEATHS_TO_IGNORE 4  /* It is not even decoded for that. */

struct handover {
    struct notes *notes;
    struct notes_cursor next_open;
    struct open_span anchor; /* The last record that came, while `next_open` has no fingerprint. */
    bool is_confirmed;
    struct json *deaths; /* Counts, by handover_mark(). */
    struct kept kept;
    size_t suspects; /* How many of the next records may have killed the last owner. */
    /* The killer may also lie behind many records that wait. So each run that gets a slot is
     * watched too, until this many have ended. */
    size_t watched_ends;
};

/* What a handover says about one record. */
struct past {
    bool is_finished;
    bool is_kept;    /* It has to wait for an earlier owner; see kept.h. */
    bool is_watched; /* A death with this record in hand is to be counted. */
    int64_t attempts;
    int64_t deaths;
};

/* Names an element, or the WHOLE_RECORD, in `deaths` and `kept`. The caller frees it. */
char *handover_mark(const struct kafka_record *record, size_t element);

/* Ignores notes that are damaged, and those that lie ahead of the `committed` offset: whoever has
 * reset that wants the records to run again. */
void handover_take_notes(struct handover *handover, struct slice notes, int64_t committed);
void handover_take_deaths(struct handover *handover, const char *mark, int64_t count);
void handover_done(struct handover *handover);

/* The offset to commit once all records before `next_offset` are finished. */
int64_t handover_commit_offset(const struct handover *handover, int64_t next_offset);
/* Adds what the last owner noted of records that have not come yet, which still holds. */
void handover_pass_on(const struct handover *handover, struct notes_writer *writer);

/* A copy outlasts the commit of its origin, at which Redis forgets what it knows of that offset.
 * So a handover knows a copy as this record, whose offset is COPY_PLACES more. */
struct kafka_record handover_name_copy(const struct kafka_record *origin);
struct past handover_consult_copy(struct handover *handover, const struct kafka_record *origin);
/* `record` is the parent's, as a handover knows it. */
struct past handover_consult_element(struct handover *handover, const struct kafka_record *record,
                                     size_t element);

/* Records come in order of their offsets. */
struct past handover_consult(struct handover *handover, const struct kafka_record *record);
