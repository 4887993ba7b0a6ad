#include "worker/core/lead.h"

void lead_note_end(struct lead *lead, int64_t now_ms)
{
    int64_t span = now_ms / LEAD_SPAN_MS;
    if (span != lead->span)
        *lead = (struct lead){ lead->ahead, span,
                               .earlier_ends = span == lead->span + 1 ? lead->ends : 0 };
    lead->ends++;
}

static size_t allowance(const struct lead *lead, int64_t now_ms)
{
    int64_t age = now_ms / LEAD_SPAN_MS - lead->span;
    size_t ends = age == 0 && lead->earlier_ends > lead->ends ? lead->earlier_ends : lead->ends;
    if (age > 1 || ends < LEAD_LEAST)
        return 0;
    return ends < LEAD_MAX ? ends : LEAD_MAX;
}

bool lead_is_brisk(const struct lead *lead, int64_t now_ms)
{
    return allowance(lead, now_ms) > 0;
}

bool lead_has_room(const struct lead *lead, int64_t now_ms)
{
    return lead->ahead < allowance(lead, now_ms);
}

bool lead_runs_low(const struct lead *lead, int64_t now_ms)
{
    return lead->ahead > 0 && lead->ahead <= allowance(lead, now_ms) / 2;
}

bool lead_can_gather(const struct lead *lead, size_t executing, size_t slots)
{
    return lead->ahead > 0 && executing * 3 > slots * 2;
}
