#include "shared/audit/verify.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/audit/chain.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/crypto/signed.h"

#define FINDINGS_PER_CHAIN_MAX 100

struct seen {
    int64_t seq;
    unsigned char digest[16];
};

/* What is known of one chain. */
struct strand {
    char *id;
    struct buffer seen; /* An array of `struct seen`, in rising order. */
    struct digest head;
    char *head_place;
    int64_t next_seq;
    int64_t unsealed;      /* Records since the last good seal. */
    bool broken;           /* Some of those do not lead to the head. */
    struct json *findings; /* Held back, as a later chain may abandon what they are about. */
    struct json *abandons; /* What its unsealed records say of other chains. */
    struct json *end;      /* What a sealed record of another chain says of this one. */
    int64_t omitted;       /* Faults that `findings` had no room for. */
};

struct verifier {
    const struct keyring *trusted;
    struct map strands;
    struct json *findings;
    int64_t chains, records, sealed, repeats, faults, kept;
};

struct verifier *verifier_new(const struct keyring *trusted)
{
    struct verifier *verifier = NEW(struct verifier);
    verifier->trusted = trusted;
    verifier->findings = json_new_array();
    return verifier;
}

static void strand_free(void *value)
{
    struct strand *strand = value;
    free(strand->id);
    free(strand->head_place);
    buffer_done(&strand->seen);
    json_free(strand->findings);
    json_free(strand->abandons);
    json_free(strand->end);
    free(strand);
}

void verifier_free(struct verifier *verifier)
{
    if (!verifier)
        return;
    map_clear(&verifier->strands, strand_free);
    json_free(verifier->findings);
    free(verifier);
}

static struct strand *strand_of(struct verifier *verifier, const char *id)
{
    struct strand *strand = map_get(&verifier->strands, slice_of(id));
    if (!strand) {
        strand = NEW(struct strand);
        strand->id = string_copy(id);
        strand->findings = json_new_array();
        strand->abandons = json_new_array();
        map_put(&verifier->strands, slice_of(id), strand);
    }
    return strand;
}

/* Owns `message`. */
static struct json *finding_new(bool is_fault, const char *name, const char *chain, int64_t seq,
                                const char *place, char *message)
{
    struct json *finding = json_new_object();
    json_put_string(finding, "severity", is_fault ? "fault" : "unproven");
    json_put_string(finding, "finding", name);
    json_put_string(finding, "chain", chain);
    json_put(finding, "seq", chain ? json_new_integer(seq) : NULL);
    json_put_string(finding, "place", place);
    json_put_string(finding, "message", message);
    free(message);
    return finding;
}

static bool is_fault(const struct json *finding)
{
    return text_equal(json_get_string(finding, "severity"), "fault");
}

/* Owns `finding`. */
static void report(struct verifier *verifier, struct json *finding)
{
    verifier->faults += is_fault(finding);
    if (verifier->kept++ < VERIFY_FINDINGS_MAX)
        json_append(verifier->findings, finding);
    else
        json_free(finding);
}

/* Owns `finding`. */
static void hold(struct strand *strand, struct json *finding)
{
    if (json_count(strand->findings) < FINDINGS_PER_CHAIN_MAX) {
        json_append(strand->findings, finding);
    } else {
        strand->omitted++;
        json_free(finding);
    }
}

#define fault(strand, name, seq, place, ...)                                                       \
    hold(strand, finding_new(true, name, (strand)->id, seq, place, string_format(__VA_ARGS__)))
#define unproven(strand, name, seq, place, ...)                                                    \
    finding_new(false, name, (strand)->id, seq, place, string_format(__VA_ARGS__))

static struct seen seen_of(int64_t seq, const char *digest)
{
    struct seen seen = { .seq = seq };
    for (size_t i = 0; i < sizeof seen.digest && digest[2 * i] && digest[2 * i + 1]; i++)
        seen.digest[i] =
            (unsigned char)strtoul((char[]){ digest[2 * i], digest[2 * i + 1], 0 }, NULL, 16);
    return seen;
}

static int compare_seen(const void *left, const void *right)
{
    int64_t a = ((const struct seen *)left)->seq;
    int64_t b = ((const struct seen *)right)->seq;
    return (a > b) - (a < b);
}

static const struct seen *find_seen(const struct strand *strand, const struct seen *wanted)
{
    if (strand->seen.size == 0)
        return NULL;
    return bsearch(wanted, strand->seen.data, strand->seen.size / sizeof *wanted, sizeof *wanted,
                   compare_seen);
}

static void check_latecomer(struct verifier *verifier, struct strand *strand,
                            const struct seen *record, const char *place)
{
    const struct seen *first = find_seen(strand, record);
    if (!first)
        fault(strand, "reordered", record->seq, place, "it comes after record %" PRId64,
              strand->next_seq - 1);
    else if (memcmp(first->digest, record->digest, sizeof record->digest) != 0)
        fault(strand, "forked", record->seq, place,
              "two different records have this number, so one was inserted or the chain forks");
    else
        verifier->repeats++;
}

static void check_link(struct verifier *verifier, struct strand *strand, int64_t seq,
                       const char *prev, const char *place)
{
    if (strand->seen.size == 0) {
        verifier->chains++;
        if (seq > 0)
            report(verifier, unproven(strand, "start_missing", 0, place,
                                      "the chain starts at record %" PRId64, seq));
    } else if (seq > strand->next_seq) {
        strand->broken = true;
        fault(strand, "removed", strand->next_seq, place,
              "records %" PRId64 " to %" PRId64 " are missing before this place", strand->next_seq,
              seq - 1);
    } else if (!text_equal(prev, strand->head.text)) {
        strand->broken = true;
        fault(strand, "edited", seq - 1, strand->head_place,
              "its digest is not the one that record %" PRId64 " holds", seq);
    }
}

static void accept_abandons(struct verifier *verifier, const struct strand *strand)
{
    JSON_FOR_EACH(bookmark, strand->abandons) {
        const char *id = json_get_string(bookmark, "chain");
        struct strand *other = id ? strand_of(verifier, id) : NULL;
        if (other && other != strand && !other->end)
            other->end = json_copy(bookmark);
    }
}

static void check_seal(struct verifier *verifier, struct strand *strand, struct slice bytes,
                       const struct json *seal, const char *place)
{
    int64_t seq = strand->next_seq - 1;
    switch (signed_check(bytes, seal, verifier->trusted)) {
    case SIGNED_UNKNOWN_KEY:
        fault(strand, "unknown_key", seq, place,
              "sealed with the key %.32s, which is not among those given",
              json_get_string(seal, "key_id"));
        break;
    case SIGNED_INVALID:
        fault(strand, "bad_signature", seq, place, "the seal's signature does not match it");
        break;
    case SIGNED_VALID:
        if (!strand->broken) {
            verifier->sealed += strand->unsealed;
            accept_abandons(verifier, strand);
        }
        break;
    }
    strand->unsealed = 0;
    strand->broken = false;
    json_free(strand->abandons);
    strand->abandons = json_new_array();
}

void verifier_add(struct verifier *verifier, struct slice bytes, const char *place)
{
    verifier->records++;
    AUTO_JSON struct json *record = NULL;
    struct error err;
    json_parse_record(bytes, &record, &err);
    const char *id = json_get_string(record, "chain");
    int64_t seq = json_integer(json_get(record, "seq"), -1);
    if (!text_equal(json_get_string(record, "schema"), AUDIT_SCHEMA) ||
        !text_is_hex(id, sizeof(struct token) - 1) || seq < 0 || seq == INT64_MAX) {
        report(verifier, finding_new(true, "unreadable", NULL, 0, place,
                                     string_format("this is not a record of %s%s%s", AUDIT_SCHEMA,
                                                   record ? "" : ": ", record ? "" : err.message)));
        return;
    }

    struct strand *strand = strand_of(verifier, id);
    struct digest digest = digest_of(bytes);
    struct seen seen = seen_of(seq, digest.text);
    if (seq < strand->next_seq) {
        check_latecomer(verifier, strand, &seen, place);
        return;
    }

    check_link(verifier, strand, seq, json_get_string(record, "prev"), place);
    buffer_add(&strand->seen, &seen, sizeof seen);
    strand->head = digest;
    free(strand->head_place);
    strand->head_place = string_copy(place);
    strand->next_seq = seq + 1;
    strand->unsealed++;
    JSON_FOR_EACH(bookmark, json_get(record, "abandons"))
        json_append(strand->abandons, json_copy(bookmark));
    if (text_equal(json_get_string(record, "event"), "seal"))
        check_seal(verifier, strand, bytes, record, place);
}

/* A later chain has sworn how far this one was acknowledged, so a cut before that shows. */
static void check_end(struct strand *strand, int64_t length)
{
    const char *head = json_get_string(strand->end, "head");
    if (length == 0 || !head || strand->seen.size == 0)
        return;
    struct seen sworn = seen_of(length - 1, head);
    const struct seen *found = find_seen(strand, &sworn);
    if (strand->next_seq < length)
        fault(strand, "removed", strand->next_seq, strand->head_place,
              "the chain ends here, but a later one says that it had %" PRId64 " records", length);
    else if (found && memcmp(found->digest, sworn.digest, sizeof sworn.digest) != 0)
        fault(strand, "edited", sworn.seq, strand->head_place,
              "its digest is not the one that a later chain holds");
}

static void conclude(void *value, void *context)
{
    struct strand *strand = value;
    struct verifier *verifier = context;
    int64_t length = json_integer(json_get(strand->end, "length"), INT64_MAX);
    check_end(strand, length);
    verifier->faults += strand->omitted;

    /* A failed delivery may leave holes in the abandoned part. Nothing else excuses a fault. */
    JSON_FOR_EACH(finding, strand->findings)
        if (json_integer(json_get(finding, "seq"), 0) < length ||
            !text_equal(json_get_string(finding, "finding"), "removed"))
            report(verifier, json_copy(finding));

    if (strand->next_seq > length)
        report(verifier, unproven(strand, "abandoned", length, strand->head_place,
                                  "a delivery failed here, and a later chain repeats the rest"));
    else if (strand->unsealed > 0)
        report(verifier,
               unproven(strand, "unsealed", strand->next_seq - strand->unsealed, strand->head_place,
                        "no seal follows the last %" PRId64 " records, so they are not evidence",
                        strand->unsealed));
}

struct json *verifier_report(struct verifier *verifier)
{
    map_visit(&verifier->strands, conclude, verifier);
    map_clear(&verifier->strands, strand_free);

    struct json *summary = json_new_object();
    json_put_boolean(summary, "verified", verifier->faults == 0 && verifier->sealed > 0);
    json_put_integer(summary, "chains", verifier->chains);
    json_put_integer(summary, "records", verifier->records);
    json_put_integer(summary, "sealed_records", verifier->sealed);
    json_put_integer(summary, "repeats", verifier->repeats);
    json_put_integer(summary, "faults", verifier->faults);
    json_put(summary, "findings", json_copy(verifier->findings));
    return summary;
}
