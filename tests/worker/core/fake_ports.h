/* One engine with ports that only write down what it asks, in virtual time. The simulator tests
 * whole workers under random faults; this shows single decisions. */
#pragma once

#include "worker/core/engine.h"

/* Each test runs in a process of its own, so there is one of these. */
extern struct fake {
    struct engine engine;
    struct partition *partition;
    int64_t now_ms;
    /* Words such as "RUN_ID:claim" or "OFFSET:deaths=1", each followed by a space. */
    struct buffer effects;
    size_t running, most_running;
    size_t generations; /* Those that have not been freed. */

    /* The effects of residents are "load" and "end", each after the resident's number. */
    int64_t load_ms;
    bool loads_fail;
    const char *secret; /* The value of the secret "key". */
    size_t trees_held;

    int64_t ack_ms; /* How long Kafka takes. */
    /* The answers to the next calls to receipts. After those, every claim is granted. */
    enum receipt_answer answers[4];
    size_t answer_count;
} fake;

/* The catalog has the units "plain", which needs no receipt, and "charge", which does.
 * "model" and "ledger" are the same but resident, for 5 runs and 60 s, and have 100 MB. */
void fake_start(size_t slots);
/* The run takes `duration_ms`. `key` and `members`, which are more of the request, may be "". */
void fake_send(const char *run_id, const char *unit, const char *key, int duration_ms,
               const char *members);
/* Reloads with one flag of the policy, whose tenant is "acme" unless the flag says otherwise. */
void fake_reload(enum setting_id flag, const char *value);
/* Kills the resident with that number, which has no call in hand. They count from 1. */
void fake_kill_resident(int number);
void fake_run_for(int64_t duration_ms);
/* Where an effect first shows, or -1. */
int fake_find(const char *effect);
#define FAKE_EFFECTS buffer_text(&fake.effects)
void fake_stop(void);
