/* A slot is a connection to a backend, with the execution that uses it. For this folder alone. */
#pragma once

#include "worker/executor/calls.h"
#include "worker/executor/sandbox.h"

struct sandboxes {
    struct loop *loop;
    struct watch control;
    struct list idle; /* The most recently used first, as it is the warmest. */
    struct list busy;
    struct strings denied;
};

struct slot {
    struct sandboxes *sandboxes;
    struct link link;
    struct watch socket; /* Its descriptor is -1 until the slot is first used, or once it broke. */
    bool has_old_grants; /* Its keeper has, so the next sandbox needs a new keeper. */
    struct streams streams;
    struct calls calls;
    struct execution *execution;
    int64_t opened_us, spawned_us;
    int64_t commands_us; /* The time that its commands have taken so far. */

    /* Of a holder. */
    bool is_ready;
    struct list joiners;
    /* Of a slot whose plan joins another's sandbox. Its socket serves only that plan. */
    struct slot *holder;
    struct link among_joiners;
    bool has_sent_main_step;
    struct task overdue;
};
