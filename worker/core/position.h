/* How far a partition has been read, and which records were seen on the way.
 *
 * An offset names another record once its topic is made anew, or once a broker has lost the tail of
 * the log. librdkafka 2.0 cannot tell, so a position keeps samples: the fingerprints of some
 * records by their offsets. While the log still has a sample, all that lies before it is as it was
 * read. */
#pragma once

#include "worker/core/handover.h"

/* Recent records are all sampled, and older ones ever more sparsely. */
#define POSITION_SAMPLES_MAX 24

struct sample {
    int64_t offset;
    struct fingerprint fingerprint;
};

/* Zeroed, it has seen nothing. */
struct position {
    struct sample samples[POSITION_SAMPLES_MAX]; /* In order of offset. */
    size_t count;
    int64_t end;       /* No record lies between the newest sample and this offset. */
    int64_t latest_ms; /* No record that was seen has a later timestamp, or was seen later. */
};

/* Makes `record` the newest sample. */
void position_add(struct position *position, const struct kafka_record *record, int64_t unix_ms);
/* Forgets the samples from `offset` on. */
void position_cut(struct position *position, int64_t offset);
/* NULL if there is none. */
const struct sample *position_newest(const struct position *position);
bool sample_matches(const struct sample *sample, const struct kafka_record *record);

/* As text for the partition's next owner, with the offset before which all is `finished`. The
 * caller frees it. */
char *position_print(const struct position *position, int64_t finished);
/* Gives `finished`. Of a text that is damaged, or has no sample to check it by, it gives -1. */
int64_t position_parse(struct slice text, struct position *ret_position);
