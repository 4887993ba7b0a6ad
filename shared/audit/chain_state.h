/* What a verifier knows of one chain. For verify.c, links.c and seals.c alone. */
#pragma once

#include "shared/audit/seen.h"
#include "shared/audit/verify.h"
#include "shared/base/list.h"
#include "shared/base/map.h"

/* A chain up to some record. A length of 0 says nothing. */
struct chain_point {
    int64_t first, length;
    struct digest head;
};

struct chain_state {
    struct verifier *verifier;
    struct token id;
    struct seen seen;
    struct chain_point reached;
    struct place first_place, head_place;
    bool is_closed; /* Its last event says that no other follows. */

    struct audit_entry *stray; /* A record that did not fit, until those after it tell why. */
    bool has_passed_stray;
    int64_t blamed_end;        /* After a record that has been called edited already. */
    struct chain_point branch; /* The last record of a fork. */
    struct json *branch_finding;

    struct list held; /* Seals that are not checked yet, and what waits for them. */
    struct link in_unchecked;
    int64_t unsealed; /* Records since the last seal. */
    bool is_broken;   /* Some unsealed records do not lead to the head. */
    struct chain_point sealed;

    struct json *findings; /* Held back, as a later chain may abandon what they are about. */
    int64_t omitted;       /* Faults that `findings` had no room for. */
    bool is_abandoned;
    struct chain_point declared; /* Its end, as the chain that abandoned it says. */
    struct chain_point expected; /* Its end, as the checkpoint says. */
};

struct verifier {
    const struct keyring *trusted;
    bool excuses_unknown_keys;
    verifier_witness *witness;
    void *context;
    struct map states;
    struct spill spill;
    struct list unchecked;
    size_t unchecked_bytes;
    struct json *faults, *doubts;
    int64_t chains, records, sealed, repeats, fault_count, doubt_count, starts_missing;
};

/* Gives the finding, or NULL if the chain has too many. `place` may be NULL. */
struct json *chain_state_fault(struct chain_state *chain, const char *name, int64_t seq,
                               const struct place *place, const char *format, ...)
    PRINTF_LIKE(5, 6);
/* Notes the chains that a sealed record declares abandoned, in its "abandons". */
void chain_state_note_abandoned(const struct chain_state *chain, const struct audit_entry *entry);

/* links.c: finds each record's place in its chain. */
void links_offer(struct chain_state *chain, const struct audit_entry *entry);
void links_end(struct chain_state *chain);

/* seals.c: checks the seals over the records that links.c has placed. */
void seals_add(struct chain_state *chain, const struct audit_entry *entry);
/* The next record does not follow from the last. Gives whether that was a good seal. */
bool seals_break(struct chain_state *chain);
bool seals_is_good(const struct verifier *verifier, const struct audit_entry *entry);
void seals_end(struct chain_state *chain);
void seals_drop(struct chain_state *chain);
