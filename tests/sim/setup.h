/* The shape of the simulated fleet. The seed chooses it, and a scenario may change it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct setup {
    bool is_once; /* One `runfleet-worker once` in place of a fleet. */
    int workers;
    int slots, window, lease_seconds;
    int memory_mb;
    int drain_seconds;  /* -1 leaves the flag out. */
    bool uses_registry; /* Otherwise the workers have the units from their start. */

    int partitions; /* Of each topic of requests. */
    int records_per_fetch;
    bool has_schema_registry; /* The bound topic has the format `registry`. */
    bool delays_most;         /* Most requests of the workload are delayed. */
    bool has_many_lists;      /* Most of them are elements of lists. */
    int64_t order_delay_us;   /* The `delay_seconds` of the bound topic. */
    int64_t session_us, kafka_latency_us, redis_latency_us;
};

extern struct setup setup;

void setup_choose(void);
