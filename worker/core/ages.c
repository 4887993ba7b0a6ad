#include "worker/core/ages.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/memory.h"

#define MARK_GAP_MS 1000
#define FINEST_TOLERANCE (1.0 / 64)

struct age_mark {
    int64_t offset, sent_ms;
};

/* Drops each mark without which the error stays within `tolerance` times its records' age. */
static void thin_out(struct ages *ages, double tolerance)
{
    struct age_mark *marks = ages->marks;
    struct age_mark newest = marks[ages->count - 1];
    size_t kept = 1;
    for (size_t i = 1; i + 1 < ages->count; i++) {
        int64_t error_ms = llabs(marks[i + 1].sent_ms - marks[kept - 1].sent_ms);
        int64_t age_ms = llabs(newest.sent_ms - marks[i + 1].sent_ms);
        if ((double)error_ms > tolerance * ((double)age_ms + MARK_GAP_MS))
            marks[kept++] = marks[i];
    }
    marks[kept] = newest;
    ages->count = kept + 1;
}

static void make_room(struct ages *ages, int64_t oldest_offset)
{
    size_t needless = 0;
    while (needless + 1 < ages->count && ages->marks[needless + 1].offset <= oldest_offset)
        needless++;
    ages->count -= needless;
    memmove(ages->marks, ages->marks + needless, ages->count * sizeof *ages->marks);

    double tolerance = FINEST_TOLERANCE;
    while (ages->count > AGE_MARKS - AGE_MARKS / 8) {
        thin_out(ages, tolerance);
        tolerance *= 2;
    }
}

void ages_add(struct ages *ages, int64_t offset, int64_t sent_ms, int64_t oldest_offset)
{
    if (sent_ms < 0)
        sent_ms = 0;
    if (ages->count > 0 && llabs(sent_ms - ages->marks[ages->count - 1].sent_ms) < MARK_GAP_MS)
        return;
    if (!ages->marks)
        ages->marks = memory_zeroed(AGE_MARKS, sizeof *ages->marks);
    if (ages->count == AGE_MARKS)
        make_room(ages, oldest_offset);
    ages->marks[ages->count++] = (struct age_mark){ offset, sent_ms };
}

int64_t ages_find_sent_ms(const struct ages *ages, int64_t offset)
{
    for (size_t i = ages->count; i-- > 0;)
        if (ages->marks[i].offset <= offset)
            return ages->marks[i].sent_ms;
    return 0;
}

void ages_done(struct ages *ages)
{
    free(ages->marks);
    *ages = (struct ages){ 0 };
}
