/* What a partition's last owner left for the next: which records past the committed offset are
 * finished, which that owner is still running, and which were in hand when workers died.
 *
 * Notes are the JSON object {"base", "end", "open"}. Each record from `base` up to `end` is
 * finished unless `open` has it, as [offset, fingerprint, attempts]. They count only from the first
 * record that matches its fingerprint, so those of a topic that was made anew never do. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* What becomes of a record that was in hand when so many workers died; see suspect.h. */
#define DEATHS_TO_SUSPECT 1 /* It runs beside no other suspect. */
#define DEATHS_TO_ISOLATE 2 /* It runs alone. */
#define DEATHS_TO_REFUSE 3  /* It becomes a dead letter. */
#define DEATHS_TO_IGNORE 4  /* It is not even decoded for that. */

struct fingerprint {
    char text[17];
};

struct handover {
    struct json *notes;
    const struct json *next_open;
    bool is_confirmed;
    struct json *deaths; /* Counts, by handover_mark(). */
    struct json *kept;   /* Whether each is finished by now, by handover_mark(). */
    size_t suspects;     /* How many of the next records may have killed the last owner. */
};

/* What a handover says about one record. */
struct past {
    bool is_finished;
    bool is_kept;    /* An earlier owner is still running it, and will publish its result. */
    bool is_watched; /* A death with this record in hand is to be counted. */
    int64_t attempts;
    int64_t deaths;
};

struct fingerprint fingerprint_of(const struct kafka_record *record);
/* Names a record in `deaths` and `kept`. The caller frees it. */
char *handover_mark(const struct kafka_record *record);

/* Ignores notes that are damaged, and those that lie ahead of the `committed` offset: whoever has
 * reset that wants the records to run again. */
void handover_take_notes(struct handover *handover, struct slice notes, int64_t committed);
void handover_take_deaths(struct handover *handover, const char *mark, int64_t count);
void handover_take_kept(struct handover *handover, const char *mark, bool is_finished);
void handover_done(struct handover *handover);

/* Where notes that are confirmed end, and the first record from here on that they leave open. */
int64_t handover_end(const struct handover *handover);
int64_t handover_next_unfinished(const struct handover *handover);

/* Records come in order of their offsets. */
struct past handover_consult(struct handover *handover, const struct kafka_record *record);
