#include "shared/audit/verify.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shared/audit/strand.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"

#define FINDINGS_PER_CHAIN_MAX 100

struct verifier *verifier_new(const struct keyring *trusted)
{
    struct verifier *verifier = NEW(struct verifier);
    verifier->trusted = trusted;
    verifier->faults = json_new_array();
    verifier->doubts = json_new_array();
    return verifier;
}

static void strand_free(void *value)
{
    struct strand *strand = value;
    seals_drop(strand);
    seen_done(&strand->seen);
    json_free(strand->findings);
    free(strand->stray);
    free(strand);
}

void verifier_free(struct verifier *verifier)
{
    if (!verifier)
        return;
    map_clear(&verifier->strands, strand_free);
    spill_done(&verifier->spill);
    json_free(verifier->faults);
    json_free(verifier->doubts);
    free(verifier);
}

void verifier_set_witness(struct verifier *verifier, verifier_witness *witness, void *context)
{
    verifier->witness = witness;
    verifier->context = context;
}

void verifier_excuse_unknown_keys(struct verifier *verifier)
{
    verifier->excuses_unknown_keys = true;
}

static struct strand *strand_of(struct verifier *verifier, const char *id)
{
    struct strand *strand = map_get(&verifier->strands, slice_of(id));
    if (!strand) {
        strand = NEW(struct strand);
        strand->verifier = verifier;
        snprintf(strand->id.text, sizeof strand->id.text, "%s", id);
        map_put(&verifier->strands, slice_of(id), strand);
    }
    return strand;
}

static struct json *finding_new(const char *severity, const char *name, const struct strand *strand,
                                int64_t seq, const struct place *place, const char *message)
{
    struct json *finding = json_new_object();
    json_put_string(finding, "severity", severity);
    json_put_string(finding, "finding", name);
    json_put_string(finding, "chain", strand ? strand->id.text : NULL);
    json_put(finding, "seq", strand ? json_new_integer(seq) : NULL);
    place_describe(place, finding);
    json_put_string(finding, "message", message);
    return finding;
}

/* Owns `finding`. */
static void keep(struct json *list, int64_t *count, struct json *finding)
{
    if ((*count)++ < VERIFY_FINDINGS_MAX)
        json_append(list, finding);
    else
        json_free(finding);
}

struct json *strand_fault(struct strand *strand, const char *name, int64_t seq,
                          const struct place *place, const char *format, ...)
{
    if (!strand->findings)
        strand->findings = json_new_array();
    if (json_count(strand->findings) == FINDINGS_PER_CHAIN_MAX) {
        strand->omitted++;
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);
    return json_append(strand->findings, finding_new("fault", name, strand, seq, place, message));
}

static void doubt(const struct strand *strand, const char *name, int64_t seq,
                  const struct place *place, const char *message)
{
    strand->verifier->starts_missing += text_equal(name, "start_missing");
    keep(strand->verifier->doubts, &strand->verifier->doubt_count,
         finding_new("unproven", name, strand, seq, place, message));
}

/* Gives the chain that it is of, or NULL if it is no bookmark. */
static struct strand *read_bookmark(struct verifier *verifier, const struct json *written,
                                    struct bookmark *ret_bookmark)
{
    const char *id = json_get_string(written, "chain");
    struct bookmark bookmark = { .first = json_integer(json_get(written, "first"), INT64_MAX),
                                 .length = json_integer(json_get(written, "length"), -1) };
    if (!text_is_hex(id, sizeof(struct token) - 1) || bookmark.length < 0 ||
        (bookmark.length > 0 && !digest_parse(json_get_string(written, "head"), &bookmark.head)))
        return NULL;
    *ret_bookmark = bookmark;
    return strand_of(verifier, id);
}

void strand_take_oaths(const struct strand *strand, const struct audit_entry *entry)
{
    AUTO_JSON struct json *record = NULL;
    json_parse_record(entry->bytes, &record, &(struct error){ 0 });
    JSON_FOR_EACH(written, json_get(record, "abandons")) {
        struct bookmark bookmark;
        struct strand *other = read_bookmark(strand->verifier, written, &bookmark);
        if (other && other != strand && !other->is_abandoned) {
            other->is_abandoned = true;
            other->sworn = bookmark;
        }
    }
}

int verifier_expect(struct verifier *verifier, const struct json *checkpoint, struct error *err)
{
    if (!text_equal(json_get_string(checkpoint, "schema"), CHECKPOINT_SCHEMA) ||
        json_type(json_get(checkpoint, "chains")) != JSON_ARRAY)
        return error_set(err, ERR_MALFORMED, "it is not what `runfleet audit checkpoint` writes");
    JSON_FOR_EACH(written, json_get(checkpoint, "chains")) {
        struct bookmark bookmark;
        struct strand *strand = read_bookmark(verifier, written, &bookmark);
        if (!strand)
            return error_set(err, ERR_MALFORMED, "one of its chains is damaged; use another copy");
        strand->expected = bookmark;
    }
    return 0;
}

void verifier_add(struct verifier *verifier, struct slice bytes, struct place place)
{
    struct audit_entry entry;
    struct error err;
    verifier->records++;
    if (audit_entry_read(bytes, place, &entry, &err) == 0)
        links_offer(strand_of(verifier, entry.chain.text), &entry);
    else
        keep(verifier->faults, &verifier->fault_count,
             finding_new("fault", "unreadable", NULL, 0, &place, err.message));
}

static void end_strand(struct strand *strand)
{
    links_end(strand);
    seals_end(strand);
}

/* `witness` has said how far the chain once went. Gives whether it still does. */
static bool hold_against(struct strand *strand, const struct bookmark *bookmark,
                         const char *witness)
{
    int64_t last = bookmark->length - 1;
    if (strand->reached.length < bookmark->length) {
        strand_fault(strand, "truncated", strand->reached.length, &strand->head_place,
                     "the chain ends here, but %s says that it had %" PRId64 " records", witness,
                     bookmark->length);
        return false;
    }
    if (seen_compare(&strand->seen, &strand->verifier->spill, last, &bookmark->head) == SEEN_OTHER)
        strand_fault(strand, "edited", last,
                     last + 1 == strand->reached.length ? &strand->head_place : NULL,
                     "its digest is not the one that %s holds", witness);
    return true;
}

static void review_start(struct strand *strand)
{
    int64_t first = strand->reached.first;
    /* Kafka may have refused the start of its first batch, all of which a later chain repeats. */
    bool was_never_acknowledged = strand->is_abandoned && strand->sworn.length == 0;
    if (strand->expected.length > 0 && strand->expected.first < first)
        strand_fault(strand, "truncated", strand->expected.first, &strand->first_place,
                     "the chain starts here, at record %" PRId64
                     ", but the checkpoint knows earlier ones",
                     first);
    else if (first > 0 && !was_never_acknowledged)
        doubt(strand, "start_missing", 0, &strand->first_place,
              "the chain's first records are gone, to retention or otherwise");
}

static void review_end(struct strand *strand)
{
    int64_t length = strand->reached.length;
    if (!hold_against(strand, &strand->expected, "the checkpoint") ||
        !hold_against(strand, &strand->sworn, "a later chain"))
        return;
    if (strand->is_abandoned && length > strand->sworn.length)
        doubt(strand, "abandoned", strand->sworn.length, &strand->head_place,
              "a delivery failed here, and a later chain repeats the rest");
    else if (strand->unsealed > 0)
        doubt(strand, "unsealed", length - strand->unsealed, &strand->head_place,
              "no seal follows from this record on, so these are not evidence");
    else if (!strand->is_abandoned && !strand->is_closed)
        doubt(strand, "end_missing", length, &strand->head_place,
              "its writer still runs or has crashed, or else the chain was cut here");
}

static void conclude(void *value, void *context)
{
    struct strand *strand = value;
    struct verifier *verifier = context;
    if (strand->reached.length > 0) {
        review_start(strand);
        review_end(strand);
    } else if (strand->expected.length > 0) {
        strand_fault(strand, "chain_missing", 0, NULL,
                     "the checkpoint has this chain, and the trail does not");
    } else if (strand->sworn.length > 0) {
        doubt(strand, "start_missing", 0, NULL,
              "a later chain names this one, which is wholly gone");
    }

    /* A failed delivery may leave holes in the abandoned part. Nothing else excuses a fault. */
    JSON_FOR_EACH(finding, strand->findings)
        if (!strand->is_abandoned || !text_equal(json_get_string(finding, "finding"), "removed") ||
            json_integer(json_get(finding, "seq"), 0) < strand->sworn.length)
            keep(verifier->faults, &verifier->fault_count, json_copy(finding));
    verifier->fault_count += strand->omitted;
}

struct json *verifier_report(struct verifier *verifier)
{
    /* Ending a chain may bring others to light, which the map must not see while it is visited. */
    AUTO_FREE void **strands = map_values(&verifier->strands);
    for (void **strand = strands; *strand; strand++)
        end_strand(*strand);
    map_visit(&verifier->strands, conclude, verifier);

    struct json *report = json_new_object();
    json_put_boolean(report, "verified",
                     verifier->trusted && verifier->fault_count == 0 && verifier->sealed > 0);
    json_put_integer(report, "chains", verifier->chains);
    json_put_integer(report, "records", verifier->records);
    json_put_integer(report, "sealed_records", verifier->sealed);
    json_put_integer(report, "repeats", verifier->repeats);
    json_put_integer(report, "faults", verifier->fault_count);
    json_put_integer(report, "unproven", verifier->doubt_count);
    json_put_integer(report, "starts_missing", verifier->starts_missing);
    struct json *findings = json_add(report, "findings", json_copy(verifier->faults));
    JSON_FOR_EACH(finding, verifier->doubts)
        json_append(findings, json_copy(finding));
    return report;
}

static void add_head(void *value, void *chains)
{
    const struct strand *strand = value;
    if (strand->sealed.length == 0)
        return;
    struct json *bookmark = json_append(chains, json_new_object());
    json_put_string(bookmark, "chain", strand->id.text);
    json_put_integer(bookmark, "first", strand->sealed.first);
    json_put_integer(bookmark, "length", strand->sealed.length);
    json_put_string(bookmark, "head", strand->sealed.head.text);
}

struct json *verifier_checkpoint(const struct verifier *verifier, int64_t unix_ms)
{
    struct json *checkpoint = json_new_object();
    json_put_string(checkpoint, "schema", CHECKPOINT_SCHEMA);
    json_put_string(checkpoint, "time", clock_format(unix_ms).text);
    map_visit(&verifier->strands, add_head, json_add(checkpoint, "chains", json_new_array()));
    return checkpoint;
}
