#include "worker/sink/pace.h"

#define PROMPT_SEAL_INTERVAL_MS 5
#define BULK_INTERVAL_MS 75

int64_t pace_seal_interval_ms(enum pace pace, bool holds_a_run)
{
    return pace == PACE_BULK && !holds_a_run ? BULK_INTERVAL_MS : PROMPT_SEAL_INTERVAL_MS;
}

int64_t pace_result_interval_ms(enum pace pace)
{
    return pace == PACE_BULK ? BULK_INTERVAL_MS : 0;
}
