/* A signature costs as much as a hundred records, and a busy worker seals every few. But a good
 * seal covers all that leads to it, earlier seals included. So seals are held back, only the last
 * of an unbroken stretch is checked, and the others only if that one is bad. */
#include <stdlib.h>

#include "shared/audit/strand.h"
#include "shared/crypto/signed.h"

#define UNCHECKED_BYTES_MAX (2 * MIB)
/* Far more than a batch has. */
#define UNSEALED_HELD_MAX 10000

struct held {
    struct link link;
    struct audit_entry *entry;
    int64_t covers; /* How many records it seals, itself included; 0 unless it is a seal. */
    bool is_broken;
};

static enum signed_verdict judge(const struct verifier *verifier, const struct audit_entry *seal,
                                 char **ret_key_id)
{
    AUTO_JSON struct json *record = NULL;
    if (!verifier->trusted)
        return SIGNED_VALID;
    if (json_parse_record(seal->bytes, &record, &(struct error){ 0 }) < 0)
        return SIGNED_INVALID;
    if (ret_key_id)
        *ret_key_id = string_copy(json_get_string(record, "key_id"));
    return signed_check(seal->bytes, record, verifier->trusted);
}

bool seals_is_good(const struct verifier *verifier, const struct audit_entry *entry)
{
    return judge(verifier, entry, NULL) == SIGNED_VALID;
}

static bool check_alone(struct strand *strand, const struct audit_entry *seal)
{
    AUTO_FREE char *id = NULL;
    enum signed_verdict verdict = judge(strand->verifier, seal, &id);
    if (verdict == SIGNED_UNKNOWN_KEY && !strand->verifier->excuses_unknown_keys)
        strand_fault(strand, "unknown_key", seal->seq, &seal->place,
                     "sealed with the key %.32s; if that is a worker's or a publisher's, add it "
                     "with --key",
                     id);
    else if (verdict == SIGNED_INVALID)
        strand_fault(strand, "bad_signature", seal->seq, &seal->place,
                     "the seal's signature does not match it");
    return verdict == SIGNED_VALID;
}

static void release_first(struct strand *strand, bool is_evidence)
{
    const struct verifier *verifier = strand->verifier;
    AUTO_FREE struct held *held = LIST_POP(&strand->held, struct held, link);
    AUTO_FREE struct audit_entry *entry = held->entry;
    if (is_evidence && audit_entry_is(entry, "chain_restarted"))
        strand_take_oaths(strand, entry);
    if (verifier->witness && held->covers == 0)
        verifier->witness(entry, is_evidence, verifier->context);
}

static void check_held(struct strand *strand)
{
    const struct held *last = LINK_OWNER(strand->held.last, struct held, link);
    while (last && last->covers == 0)
        last = LINK_OWNER(last->link.previous, struct held, link);
    link_remove(&strand->in_unchecked);
    bool are_all_good = last && seals_is_good(strand->verifier, last->entry);

    LIST_FOR_EACH(seal, &strand->held, struct held, link) {
        if (seal->covers == 0)
            continue;
        bool is_good = are_all_good || check_alone(strand, seal->entry);
        bool is_evidence = is_good && !seal->is_broken;
        if (is_good)
            strand->sealed = (struct bookmark){ strand->reached.first, seal->entry->seq + 1,
                                                seal->entry->digest };
        strand->verifier->sealed += is_evidence ? seal->covers : 0;
        while (strand->held.first != &seal->link)
            release_first(strand, is_evidence);
        release_first(strand, is_evidence);
    }
}

/* Without a witness, records are held only in case no seal follows. */
static void drop_covered(struct strand *strand)
{
    for (struct link *link = strand->held.last, *earlier; link; link = earlier) {
        struct held *held = CONTAINER_OF(link, struct held, link);
        earlier = link->previous;
        if (held->covers > 0)
            break;
        if (audit_entry_is(held->entry, "chain_restarted"))
            continue;
        size_t *bytes = &strand->verifier->unchecked_bytes;
        *bytes -= held->entry->bytes.size < *bytes ? held->entry->bytes.size : *bytes;
        link_remove(link);
        free(held->entry);
        free(held);
    }
}

void seals_add(struct strand *strand, const struct audit_entry *entry)
{
    struct verifier *verifier = strand->verifier;
    bool is_seal = audit_entry_is(entry, "seal");
    strand->unsealed++;
    if (is_seal && !verifier->witness)
        drop_covered(strand);

    struct held *held = NEW(struct held);
    *held = (struct held){ .entry = audit_entry_copy(entry),
                           is_seal ? strand->unsealed : 0,
                           strand->is_broken };
    list_append(&strand->held, &held->link);
    verifier->unchecked_bytes += entry->bytes.size;
    if (!is_seal) {
        if (strand->unsealed > UNSEALED_HELD_MAX && strand->held.count > UNSEALED_HELD_MAX)
            seals_end(strand);
        return;
    }

    strand->unsealed = 0;
    strand->is_broken = false;
    list_append(&verifier->unchecked, &strand->in_unchecked);
    if (verifier->unchecked_bytes < UNCHECKED_BYTES_MAX)
        return;
    while (verifier->unchecked.first)
        check_held(LIST_FIRST(&verifier->unchecked, struct strand, in_unchecked));
    verifier->unchecked_bytes = 0;
}

bool seals_break(struct strand *strand)
{
    check_held(strand);
    strand->is_broken = true;
    return strand->sealed.length == strand->reached.length;
}

/* No seal vouches for what is left, and only its start has been read. */
void seals_end(struct strand *strand)
{
    seals_break(strand);
    for (const struct held *held; (held = LIST_FIRST(&strand->held, struct held, link));) {
        AUTO_JSON struct json *record = NULL;
        struct error err;
        if (json_parse_record(held->entry->bytes, &record, &err) < 0)
            strand_fault(strand, "unreadable", held->entry->seq, &held->entry->place,
                         "this is not a whole record: %s", err.message);
        release_first(strand, false);
    }
}

void seals_drop(struct strand *strand)
{
    for (struct held *held; (held = LIST_POP(&strand->held, struct held, link)); free(held))
        free(held->entry);
}
