#include "worker/core/demand.h"

int64_t demand_count_startable(const struct partition_census *partition)
{
    const struct headcount *count = &partition->count;
    if (partition->unread_wait != WAIT_NOTHING)
        return 0;
    int64_t startable = count->waits[WAIT_SLOT] + count->waits[WAIT_MEMORY];
    int64_t waiting = headcount_waiting(count);
    double share = waiting > 0 ? (double)startable / (double)waiting : 1;
    return startable + (int64_t)(share * (double)count->unread);
}

static double count_slots(const struct census *census, const struct partition_census *partition)
{
    bool are_short = census->run_seconds > 0 && census->run_seconds < DEMAND_CATCH_UP_SECONDS;
    double slots_per_record = are_short ? census->run_seconds / DEMAND_CATCH_UP_SECONDS : 1;
    return (double)partition->count.busy +
           (double)demand_count_startable(partition) * slots_per_record;
}

static double count_carrier_slots(const struct census *census,
                                  const struct partition_census *carried)
{
    for (size_t i = 0; carried->carrier && i < census->partition_count; i++)
        if (census->partitions[i].partition == carried->carrier)
            return count_slots(census, &census->partitions[i]);
    return 0;
}

double demand_count_workers(const struct census *census)
{
    double workers = 0;
    for (size_t i = 0; i < census->partition_count; i++) {
        const struct partition_census *partition = &census->partitions[i];
        double room = census->capacity - count_carrier_slots(census, partition);
        double slots = count_slots(census, partition);
        if (room > 0)
            workers += (slots < room ? slots : room) / census->capacity;
    }
    return workers;
}
