/* A signature costs as much as a hundred records, and a busy worker seals every few. But a good
 * seal covers all that leads to it, earlier seals included. So seals are held back, only the last
 * of an unbroken stretch is checked, and the others only if that one is bad. */
#include <stdlib.h>

#include "shared/audit/chain_state.h"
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

static bool check_alone(struct chain_state *chain, const struct audit_entry *seal)
{
    AUTO_FREE char *id = NULL;
    enum signed_verdict verdict = judge(chain->verifier, seal, &id);
    if (verdict == SIGNED_UNKNOWN_KEY && !chain->verifier->excuses_unknown_keys)
        chain_state_fault(
            chain, "unknown_key", seal->seq, &seal->place,
            "sealed with the key %.32s; if that is a worker's or a publisher's, add it "
            "with --key",
            id);
    else if (verdict == SIGNED_INVALID)
        chain_state_fault(chain, "bad_signature", seal->seq, &seal->place,
                          "the seal's signature does not match it");
    return verdict == SIGNED_VALID;
}

static void release_first(struct chain_state *chain, bool is_evidence)
{
    const struct verifier *verifier = chain->verifier;
    AUTO_FREE struct held *held = LIST_POP(&chain->held, struct held, link);
    AUTO_FREE struct audit_entry *entry = held->entry;
    if (is_evidence && audit_entry_is(entry, "chain_restarted"))
        chain_state_note_abandoned(chain, entry);
    if (verifier->witness && held->covers == 0)
        verifier->witness(entry, is_evidence, verifier->context);
}

static void check_held(struct chain_state *chain)
{
    const struct held *last = LINK_OWNER(chain->held.last, struct held, link);
    while (last && last->covers == 0)
        last = LINK_OWNER(last->link.previous, struct held, link);
    link_remove(&chain->in_unchecked);
    bool are_all_good = last && seals_is_good(chain->verifier, last->entry);

    LIST_FOR_EACH(seal, &chain->held, struct held, link) {
        if (seal->covers == 0)
            continue;
        bool is_good = are_all_good || check_alone(chain, seal->entry);
        bool is_evidence = is_good && !seal->is_broken;
        if (is_good)
            chain->sealed = (struct chain_point){ chain->reached.first, seal->entry->seq + 1,
                                                  seal->entry->digest };
        chain->verifier->sealed += is_evidence ? seal->covers : 0;
        while (chain->held.first != &seal->link)
            release_first(chain, is_evidence);
        release_first(chain, is_evidence);
    }
}

/* Without a witness, records are held only in case no seal follows. */
static void drop_covered(struct chain_state *chain)
{
    for (struct link *link = chain->held.last, *earlier; link; link = earlier) {
        struct held *held = CONTAINER_OF(link, struct held, link);
        earlier = link->previous;
        if (held->covers > 0)
            break;
        if (audit_entry_is(held->entry, "chain_restarted"))
            continue;
        size_t *bytes = &chain->verifier->unchecked_bytes;
        *bytes -= held->entry->bytes.size < *bytes ? held->entry->bytes.size : *bytes;
        link_remove(link);
        free(held->entry);
        free(held);
    }
}

void seals_add(struct chain_state *chain, const struct audit_entry *entry)
{
    struct verifier *verifier = chain->verifier;
    bool is_seal = audit_entry_is(entry, "seal");
    chain->unsealed++;
    if (is_seal && !verifier->witness)
        drop_covered(chain);

    struct held *held = NEW(struct held);
    *held = (struct held){ .entry = audit_entry_copy(entry),
                           is_seal ? chain->unsealed : 0,
                           chain->is_broken };
    list_append(&chain->held, &held->link);
    verifier->unchecked_bytes += entry->bytes.size;
    if (!is_seal) {
        if (chain->unsealed > UNSEALED_HELD_MAX && chain->held.count > UNSEALED_HELD_MAX)
            seals_end(chain);
        return;
    }

    chain->unsealed = 0;
    chain->is_broken = false;
    list_append(&verifier->unchecked, &chain->in_unchecked);
    if (verifier->unchecked_bytes < UNCHECKED_BYTES_MAX)
        return;
    while (verifier->unchecked.first)
        check_held(LIST_FIRST(&verifier->unchecked, struct chain_state, in_unchecked));
    verifier->unchecked_bytes = 0;
}

bool seals_break(struct chain_state *chain)
{
    check_held(chain);
    chain->is_broken = true;
    return chain->sealed.length == chain->reached.length;
}

/* No seal vouches for what is left, and only its start has been read. */
void seals_end(struct chain_state *chain)
{
    seals_break(chain);
    for (const struct held *held; (held = LIST_FIRST(&chain->held, struct held, link));) {
        AUTO_JSON struct json *record = NULL;
        struct error err;
        if (json_parse_record(held->entry->bytes, &record, &err) < 0)
            chain_state_fault(chain, "unreadable", held->entry->seq, &held->entry->place,
                              "this is not a whole record: %s", err.message);
        release_first(chain, false);
    }
}

void seals_drop(struct chain_state *chain)
{
    for (struct held *held; (held = LIST_POP(&chain->held, struct held, link)); free(held))
        free(held->entry);
}
