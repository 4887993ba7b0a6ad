#include "worker/core/log_check.h"

#include <stdlib.h>

/* The last offset may be a transaction's marker. */
#define LOOK_BACK 2

bool check_is_stopped(const struct check *check)
{
    return check->reading == READING_STOPPED || check->reading == READING_RESTING;
}

static bool can_check(const struct check *check, int64_t first_offset)
{
    const struct sample *newest = position_newest(&check->position);
    return newest && newest->offset >= first_offset;
}

void check_start(struct check *check, int64_t first_offset)
{
    if (check->reading == READING_RESTING)
        check->reading = READING_WOKEN;
    else if (first_offset >= 0 && can_check(check, first_offset))
        check->reading = READING_CHECKING;
    else
        check->reading = READING_DOUBTED;
}

int64_t check_seek_offset(const struct check *check, int64_t next_offset, int64_t first_offset)
{
    if (check->reading == READING_CHECKING)
        return position_newest(&check->position)->offset;
    if (check->reading != READING_SAMPLING)
        return next_offset;
    return next_offset - LOOK_BACK > first_offset ? next_offset - LOOK_BACK : first_offset;
}

static enum check_move stop(struct check *check, enum check_move move)
{
    check->reading = READING_STOPPED;
    return move;
}

/* librdkafka goes back to the start of a log that ends before the offset that it asks for. */
static enum check_move judge_step_back(struct check *check, const struct arrival *arrival)
{
    const struct sample *newest = position_newest(&check->position);
    bool fills_a_hole = newest && arrival->record && arrival->offset > newest->offset &&
                        arrival->offset < check->position.end;
    return stop(check, !newest || fills_a_hole ? CHECK_CHANGED : CHECK_SEARCH);
}

static enum check_move go_on(struct check *check, int64_t next_offset,
                             const struct arrival *arrival)
{
    if (arrival->offset < next_offset)
        return judge_step_back(check, arrival);
    check->reading = READING_ON;
    check->has_passed = true;
    if (arrival->record) {
        if (!arrival->is_under_notes || arrival->offset >= check->position.end)
            position_add(&check->position, arrival->record, arrival->unix_ms);
    } else if (check->position.end >= next_offset) {
        position_cut(&check->position, arrival->offset);
        check->position.end = arrival->offset;
    } else if (!check->has_looked_back && arrival->first_offset >= 0 &&
               arrival->first_offset < next_offset) {
        check->has_looked_back = true;
        check->reading = READING_SAMPLING;
        return CHECK_SEEK;
    }
    return CHECK_TAKE;
}

static enum check_move judge_sample(struct check *check, int64_t next_offset,
                                    const struct arrival *arrival)
{
    if (!arrival->record || !sample_matches(position_newest(&check->position), arrival->record))
        return stop(check, CHECK_SEARCH);
    check->reading = READING_ON;
    check->has_passed = true;
    if (arrival->offset == next_offset)
        return CHECK_TAKE; /* It had come before, and found no room. */
    bool leads_on = arrival->offset < next_offset && next_offset <= check->position.end;
    return leads_on ? CHECK_IGNORE : CHECK_SEEK;
}

static enum check_move judge_doubted(struct check *check, int64_t next_offset,
                                     const struct arrival *arrival)
{
    if (!can_check(check, arrival->first_offset))
        return go_on(check, next_offset, arrival);
    check->reading = READING_CHECKING;
    return CHECK_SEEK;
}

static enum check_move take_sample(struct check *check, int64_t next_offset,
                                   const struct arrival *arrival)
{
    if (arrival->record && arrival->offset < next_offset &&
        arrival->offset >= next_offset - LOOK_BACK) {
        position_add(&check->position, arrival->record, arrival->unix_ms);
        return CHECK_IGNORE;
    }
    const struct sample *newest = position_newest(&check->position);
    if (arrival->offset >= next_offset && newest && newest->offset >= next_offset - LOOK_BACK)
        check->position.end = next_offset;
    return go_on(check, next_offset, arrival);
}

enum check_move check_judge(struct check *check, int64_t next_offset, const struct arrival *arrival)
{
    switch (check->reading) {
    case READING_STOPPED:
    case READING_RESTING:
        return CHECK_IGNORE;
    case READING_WOKEN:
        if (!arrival->record && arrival->offset == next_offset)
            return CHECK_TAKE;
        return judge_doubted(check, next_offset, arrival);
    case READING_DOUBTED:
        return judge_doubted(check, next_offset, arrival);
    case READING_CHECKING:
        return judge_sample(check, next_offset, arrival);
    case READING_SAMPLING:
        return take_sample(check, next_offset, arrival);
    case READING_ON:
        return go_on(check, next_offset, arrival);
    }
    abort();
}
