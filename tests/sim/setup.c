#include "tests/sim/setup.h"

#include "tests/sim/chance.h"
#include "tests/sim/timeline.h"

struct setup setup;

/* One statement for each, as C leaves the order within an initializer open. */
void setup_choose(void)
{
    setup.workers = CHANCE_PICK(1, 2, 2, 3, 3, 4);
    setup.slots = CHANCE_PICK(1, 2, 4, 4, 8, 8, 16);
    setup.memory_mb = 4096;
    setup.window = CHANCE_PICK(2, 8, 32, 128, 1024);
    setup.lease_seconds = CHANCE_PICK(2, 3, 6, 30);
    setup.drain_seconds = CHANCE_PICK(-1, -1, -1, 0, 2);
    setup.uses_registry = chance_percent(60);
    setup.partitions = CHANCE_PICK(1, 2, 3, 6);
    setup.records_per_fetch = CHANCE_PICK(1, 20, 500);
    setup.session_us = CHANCE_PICK(6, 6, 10, 45) * SECONDS;
    setup.kafka_latency_us = chance_scaled(200, 20 * MILLISECONDS);
    setup.redis_latency_us = chance_scaled(100, 5 * MILLISECONDS);
}
