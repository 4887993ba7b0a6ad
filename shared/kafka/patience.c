#include "shared/kafka/patience.h"

int64_t kafka_patience_limit(const struct kafka_patience *patience)
{
    if (!patience || !patience->has_connected ||
        (patience->is_interrupted && patience->is_interrupted()))
        return KAFKA_PATIENCE_MS;
    return patience->limit_ms;
}

struct kafka_wait kafka_wait_begin(int64_t now_ms)
{
    return (struct kafka_wait){ now_ms, now_ms, now_ms + KAFKA_NOTICE_AFTER_MS };
}

enum wait_step kafka_wait_decide(struct kafka_wait *wait, int64_t limit_ms, bool is_outage,
                                 int64_t now_ms)
{
    if (is_outage)
        wait->outage_ms = now_ms;
    if (now_ms - wait->began_ms >= limit_ms || now_ms - wait->outage_ms >= KAFKA_PATIENCE_MS)
        return WAIT_GIVE_UP;
    if (!is_outage || limit_ms <= KAFKA_PATIENCE_MS || now_ms < wait->notice_ms)
        return WAIT_TRY_AGAIN;
    wait->notice_ms = now_ms + KAFKA_NOTICE_INTERVAL_MS;
    return WAIT_LOG_AND_TRY_AGAIN;
}
