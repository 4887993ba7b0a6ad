#include "worker/kafka/pace.h"

#define PROMPT_SEAL_INTERVAL_MS 5
#define GATHER_MS_MAX 250
#define QUEUE_MS_PER_GATHER_MS 2

void pace_note_queue(struct pace *pace, bool has_queue, int64_t now_ms)
{
    if (!has_queue || pace->queued_since_ms == 0)
        pace->queued_since_ms = has_queue ? now_ms : 0;
}

int64_t pace_result_interval_ms(const struct pace *pace, int64_t now_ms)
{
    if (pace->queued_since_ms == 0)
        return 0;
    int64_t share_ms = (now_ms - pace->queued_since_ms) / QUEUE_MS_PER_GATHER_MS;
    return share_ms < GATHER_MS_MAX ? share_ms : GATHER_MS_MAX;
}

int64_t pace_seal_interval_ms(const struct pace *pace, bool holds_a_run, int64_t now_ms)
{
    int64_t gather_ms = holds_a_run ? 0 : pace_result_interval_ms(pace, now_ms);
    return gather_ms > PROMPT_SEAL_INTERVAL_MS ? gather_ms : PROMPT_SEAL_INTERVAL_MS;
}
