/* What has been found of one run, and what that adds up to. No I/O happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/options.h"
#include "shared/policy/binding.h"

/* The most telling record of the run that one topic or list has had so far. */
struct sighting {
    struct json *record; /* NULL if nothing. */
    int64_t time_ms;
};

struct evidence {
    const char *run_id;
    const char *tenant;            /* NULL for any. */
    const char *topic;             /* Only copies from this topic count; NULL for any. */
    const struct binding *binding; /* Of the request topic, if that is known to be bound. */
    char *quoted_id;
    struct sighting live, result, finished, event, request, copy, cancellation, wait;
    struct json *receipt;

    /* Set if the run may be an element. Until it has begun, an element is where its record is. */
    struct evidence *whole;
    char *whole_id;
    size_t index;
};

struct evidence evidence_new(const char *run_id, const char *tenant);
/* Also looks for the record that the run would be an element of, if its id and the `binding` allow
 * that. Set `topic` and `binding` first. */
void evidence_expect_element(struct evidence *evidence);
void evidence_done(struct evidence *evidence);

/* Each takes any record of its topic, and a `struct evidence`. */
void evidence_take_result(const struct kafka_record *record, void *context);
void evidence_take_audit(const struct kafka_record *record, void *context);
void evidence_take_request(const struct kafka_record *record, void *context);
void evidence_take_copy(const struct kafka_record *record, void *context);
void evidence_take_control(const struct kafka_record *record, void *context);
/* Takes an audit record that is known to be of this run, and owns it. */
void evidence_offer_event(struct evidence *evidence, struct json *event, int64_t time_ms);
/* Takes a row of the list `shown` that is known to be of this run. */
void evidence_offer_live(struct evidence *evidence, const struct json *shown,
                         const struct json *run);
/* Takes one worker's list of runs. */
void evidence_take_live(struct evidence *evidence, struct slice list);
/* Takes one worker's list of waits, for a run that would otherwise be "queued" at `source`. */
void evidence_take_waits(struct evidence *evidence, const struct json *source, struct slice list);

/* Whether a worker or a copy has named this very run. */
bool evidence_has_own_trace(const struct evidence *evidence);
/* The time of the newest trace of the run, or INT64_MIN if there is none. */
int64_t evidence_last_seen(const struct evidence *evidence);
/* The operation key, if the run is known to be guarded. */
const char *evidence_operation_key(const struct evidence *evidence);
/* Gives an object whose "state" is "unknown" if nothing was found. */
struct json *evidence_conclude(const struct evidence *evidence, int64_t now_ms);
