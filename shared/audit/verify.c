#include "shared/audit/verify.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shared/audit/chain_state.h"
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

static void chain_state_free(void *value)
{
    struct chain_state *chain = value;
    seals_drop(chain);
    seen_done(&chain->seen);
    json_free(chain->findings);
    free(chain->stray);
    free(chain);
}

void verifier_free(struct verifier *verifier)
{
    if (!verifier)
        return;
    map_clear(&verifier->states, chain_state_free);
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

static struct chain_state *chain_state_of(struct verifier *verifier, const char *id)
{
    struct chain_state *chain = map_get(&verifier->states, slice_of(id));
    if (!chain) {
        chain = NEW(struct chain_state);
        chain->verifier = verifier;
        snprintf(chain->id.text, sizeof chain->id.text, "%s", id);
        map_put(&verifier->states, slice_of(id), chain);
    }
    return chain;
}

static struct json *finding_new(const char *severity, const char *name,
                                const struct chain_state *chain, int64_t seq,
                                const struct place *place, const char *message)
{
    struct json *finding = json_new_object();
    json_put_string(finding, "severity", severity);
    json_put_string(finding, "finding", name);
    json_put_string(finding, "chain", chain ? chain->id.text : NULL);
    json_put(finding, "seq", chain ? json_new_integer(seq) : NULL);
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

struct json *chain_state_fault(struct chain_state *chain, const char *name, int64_t seq,
                               const struct place *place, const char *format, ...)
{
    if (!chain->findings)
        chain->findings = json_new_array();
    if (json_count(chain->findings) == FINDINGS_PER_CHAIN_MAX) {
        chain->omitted++;
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);
    return json_append(chain->findings, finding_new("fault", name, chain, seq, place, message));
}

static void doubt(const struct chain_state *chain, const char *name, int64_t seq,
                  const struct place *place, const char *message)
{
    chain->verifier->starts_missing += text_equal(name, "start_missing");
    keep(chain->verifier->doubts, &chain->verifier->doubt_count,
         finding_new("unproven", name, chain, seq, place, message));
}

/* Gives the chain that it is of, or NULL if it is no bookmark. */
static struct chain_state *read_point(struct verifier *verifier, const struct json *written,
                                      struct chain_point *ret_point)
{
    const char *id = json_get_string(written, "chain");
    struct chain_point point = { .first = json_integer(json_get(written, "first"), INT64_MAX),
                                 .length = json_integer(json_get(written, "length"), -1) };
    if (!text_is_hex(id, sizeof(struct token) - 1) || point.length < 0 ||
        (point.length > 0 && !digest_parse(json_get_string(written, "head"), &point.head)))
        return NULL;
    *ret_point = point;
    return chain_state_of(verifier, id);
}

void chain_state_note_abandoned(const struct chain_state *chain, const struct audit_entry *entry)
{
    AUTO_JSON struct json *record = NULL;
    json_parse_record(entry->bytes, &record, &(struct error){ 0 });
    JSON_FOR_EACH(written, json_get(record, "abandons")) {
        struct chain_point point;
        struct chain_state *other = read_point(chain->verifier, written, &point);
        if (other && other != chain && !other->is_abandoned) {
            other->is_abandoned = true;
            other->declared = point;
        }
    }
}

int verifier_expect(struct verifier *verifier, const struct json *checkpoint, struct error *err)
{
    if (!text_equal(json_get_string(checkpoint, "schema"), CHECKPOINT_SCHEMA) ||
        json_type(json_get(checkpoint, "chains")) != JSON_ARRAY)
        return error_set(err, ERR_MALFORMED, "it is not what `runfleet audit checkpoint` writes");
    JSON_FOR_EACH(written, json_get(checkpoint, "chains")) {
        struct chain_point point;
        struct chain_state *chain = read_point(verifier, written, &point);
        if (!chain)
            return error_set(err, ERR_MALFORMED, "one of its chains is damaged; use another copy");
        chain->expected = point;
    }
    return 0;
}

void verifier_add(struct verifier *verifier, struct slice bytes, struct place place)
{
    struct audit_entry entry;
    struct error err;
    verifier->records++;
    if (audit_entry_read(bytes, place, &entry, &err) == 0)
        links_offer(chain_state_of(verifier, entry.chain.text), &entry);
    else
        keep(verifier->faults, &verifier->fault_count,
             finding_new("fault", "unreadable", NULL, 0, &place, err.message));
}

/* `witness` has said how far the chain once went. Gives whether it still does. */
static bool hold_against(struct chain_state *chain, const struct chain_point *point,
                         const char *witness)
{
    int64_t last = point->length - 1;
    if (chain->reached.length < point->length) {
        chain_state_fault(chain, "truncated", chain->reached.length, &chain->head_place,
                          "the chain ends here, but %s says that it had %" PRId64 " records",
                          witness, point->length);
        return false;
    }
    if (seen_compare(&chain->seen, &chain->verifier->spill, last, &point->head) == SEEN_OTHER)
        chain_state_fault(chain, "edited", last,
                          last + 1 == chain->reached.length ? &chain->head_place : NULL,
                          "its digest is not the one that %s holds", witness);
    return true;
}

static void review_start(struct chain_state *chain)
{
    int64_t first = chain->reached.first;
    /* Kafka may have refused the start of its first batch, all of which a later chain repeats. */
    bool was_never_acknowledged = chain->is_abandoned && chain->declared.length == 0;
    if (chain->expected.length > 0 && chain->expected.first < first)
        chain_state_fault(chain, "truncated", chain->expected.first, &chain->first_place,
                          "the chain starts here, at record %" PRId64
                          ", but the checkpoint knows earlier ones",
                          first);
    else if (first > 0 && !was_never_acknowledged)
        doubt(chain, "start_missing", 0, &chain->first_place,
              "the chain's first records are gone, to retention or otherwise");
}

static void review_end(struct chain_state *chain)
{
    int64_t length = chain->reached.length;
    if (!hold_against(chain, &chain->expected, "the checkpoint") ||
        !hold_against(chain, &chain->declared, "a later chain"))
        return;
    if (chain->is_abandoned && length > chain->declared.length)
        doubt(chain, "abandoned", chain->declared.length, &chain->head_place,
              "a delivery failed here, and a later chain repeats the rest");
    else if (chain->unsealed > 0)
        doubt(chain, "unsealed", length - chain->unsealed, &chain->head_place,
              "no seal follows from this record on, so these are not evidence");
    else if (!chain->is_abandoned && !chain->is_closed)
        doubt(chain, "end_missing", length, &chain->head_place,
              "its writer still runs or has crashed, or else the chain was cut here");
}

static void conclude(struct verifier *verifier, struct chain_state *chain)
{
    if (chain->reached.length > 0) {
        review_start(chain);
        review_end(chain);
    } else if (chain->expected.length > 0) {
        chain_state_fault(chain, "chain_missing", 0, NULL,
                          "the checkpoint has this chain, and the trail does not");
    } else if (chain->declared.length > 0) {
        doubt(chain, "start_missing", 0, NULL,
              "a later chain names this one, which is wholly gone");
    }

    /* A failed delivery may leave holes in the abandoned part. Nothing else excuses a fault. */
    JSON_FOR_EACH(finding, chain->findings)
        if (!chain->is_abandoned || !text_equal(json_get_string(finding, "finding"), "removed") ||
            json_integer(json_get(finding, "seq"), 0) < chain->declared.length)
            keep(verifier->faults, &verifier->fault_count, json_copy(finding));
    verifier->fault_count += chain->omitted;
}

struct json *verifier_report(struct verifier *verifier)
{
    /* Ending a chain may bring others to light, which only the second loop sees. */
    MAP_FOR_EACH(chain, &verifier->states, struct chain_state) {
        links_end(chain);
        seals_end(chain);
    }
    MAP_FOR_EACH(chain, &verifier->states, struct chain_state)
        conclude(verifier, chain);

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

struct json *verifier_checkpoint(const struct verifier *verifier, int64_t unix_ms)
{
    struct json *checkpoint = json_new_object();
    json_put_string(checkpoint, "schema", CHECKPOINT_SCHEMA);
    json_put_string(checkpoint, "time", clock_format(unix_ms).text);
    struct json *heads = json_add(checkpoint, "chains", json_new_array());
    MAP_FOR_EACH(chain, &verifier->states, const struct chain_state) {
        if (chain->sealed.length == 0)
            continue;
        struct json *head = json_append(heads, json_new_object());
        json_put_string(head, "chain", chain->id.text);
        json_put_integer(head, "first", chain->sealed.first);
        json_put_integer(head, "length", chain->sealed.length);
        json_put_string(head, "head", chain->sealed.head.text);
    }
    return checkpoint;
}
