/* What a partition's last owner left for the next: which records past the committed offset are
 * finished, which it has kept to run to their end, and which were in hand when workers died. No I/O
 * happens here.
 *
 * Notes are the JSON object {"base", "end", "open"}. Each record from `base` up to `end` is
 * finished unless `open` has it, as [offset, fingerprint, attempts]. They count only from the first
 * record that matches its fingerprint, so those of a topic that was made anew never do. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/record.h"

/* A record with so many deaths against it runs beside no other suspect; beside no other record; not
 * at all; and at last is not even decoded. */
#define DEATHS_TO_SUSPECT 1
#define DEATHS_TO_ISOLATE 2
#define DEATHS_TO_REFUSE 3
#define DEATHS_TO_IGNORE 4

struct fingerprint {
    char text[17];
};

/* Zeroed, it says nothing. */
struct legacy {
    struct json *notes;
    const struct json *next_open;
    bool is_confirmed;
    struct json *deaths; /* Counts, by legacy_mark(). */
    struct json *kept;   /* Whether each is finished by now, by legacy_mark(). */
    size_t suspects;     /* How many of the next records may have killed the last owner. */
};

/* What it says about one record. */
struct past {
    bool is_finished;
    bool is_kept;    /* An earlier owner is still running it, and will publish its result. */
    bool is_watched; /* A death with this record in hand is to be counted. */
    int64_t attempts;
    int64_t deaths;
};

struct fingerprint fingerprint_of(const struct kafka_record *record);
/* Names a record in `deaths` and `kept`. The caller frees it. */
char *legacy_mark(const struct kafka_record *record);

/* Ignores notes that are damaged, and those that lie ahead of the `committed` offset: whoever has
 * reset that wants the records to run again. */
void legacy_take_notes(struct legacy *legacy, struct slice notes, int64_t committed);
void legacy_take_deaths(struct legacy *legacy, const char *mark, int64_t count);
void legacy_take_kept(struct legacy *legacy, const char *mark, bool is_finished);
void legacy_done(struct legacy *legacy);

/* Where notes that are confirmed end, and the first record from here on that they leave open. */
int64_t legacy_end(const struct legacy *legacy);
int64_t legacy_next_unfinished(const struct legacy *legacy);

/* Records come in order of their offsets. */
struct past legacy_consult(struct legacy *legacy, const struct kafka_record *record);
