#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/worker/core/take.h"
#include "worker/core/refill.h"

#define RECORDS 120
#define WINDOW 4

/* One partition, and owners that come and go. Its offsets have holes. */
struct world {
    uint64_t seed;
    int64_t birth_ms;
    int64_t committed;
    char *notes;
    int finishes[RECORDS];
    int64_t attempts[RECORDS];
    bool is_noted; /* No owner has died, so nothing may be forgotten. */
};

static struct kafka_record *record_at(const struct world *world, int64_t index)
{
    static const char *const keys[] = { NULL, "a", "b", NULL, "c", NULL, NULL };
    return kafka_record_copy(&(struct kafka_record){
        .topic = "t",
        .offset = index * 3 / 2,
        .timestamp_ms = world->birth_ms + index,
        .key = slice_of(keys[index * index % 7]),
    });
}

static int64_t index_of(const struct world *world, const struct ticket *ticket)
{
    return ticket->record->timestamp_ms - world->birth_ms;
}

static void refill(const struct world *world, struct window *window)
{
    struct list busy = { 0 };
    struct refill wanted;
    struct partition *partition = refill_begin(window, &busy, &wanted);
    if (!partition)
        return;
    for (size_t i = 0; i < wanted.count; i++)
        ck_assert(refill_take(partition, record_at(world, (wanted.offsets[i] * 2 + 2) / 3), 0));
    free(wanted.offsets);
    refill_end(partition);
}

static void hand_over(struct world *world, struct partition *partition)
{
    world->committed = partition_commit_offset(partition);
    if (partition->handover.notes && !partition->handover.is_confirmed)
        return;
    AUTO_JSON struct json *notes = partition_write_notes(partition);
    free(world->notes);
    world->notes = notes ? json_print(notes, JSON_COMPACT) : NULL;
    ck_assert_uint_le(json_count(json_get(notes, "open")), WINDOW + 1);
}

static void end_ticket(struct world *world, struct ticket **place)
{
    int64_t index = index_of(world, *place);
    if (test_random(&world->seed, 4) == 0) {
        ticket_count_attempts(*place, world->attempts[index] = (*place)->past.attempts + 1);
        return;
    }
    world->finishes[index]++;
    ticket_finish(TAKE(*place));
}

/* The first place is seldom served, so its run is a slow one. */
static void own(struct world *world, size_t moves, bool dies)
{
    DONE(window_done) struct window window = { .size = WINDOW, .parks = true };
    struct partition *partition = window_add(&window, "t", 0, world->committed);
    handover_take_notes(&partition->handover, slice_of(world->notes), world->committed);
    struct ticket *out[4] = { 0 };
    int64_t next = 0;
    while (next * 3 / 2 < world->committed)
        next++;
    while (moves-- > 0) {
        size_t roll = test_random(&world->seed, 100);
        struct ticket **place = &out[roll == 99 ? 0 : 1 + roll % 3];
        if (!out[0])
            place = &out[0];
        if (roll < 35) {
            if (next < RECORDS && !partition->is_full)
                partition_offer(partition, record_at(world, next++), 0);
        } else if (roll < 40) {
            hand_over(world, partition);
        } else if (roll < 45) {
            refill(world, &window);
        } else if (*place) {
            end_ticket(world, place);
        } else if ((*place = window_take(&window)) && world->is_noted) {
            ck_assert_int_eq((*place)->past.attempts, world->attempts[index_of(world, *place)]);
        }
    }

    partition_drain(partition);
    if (!dies)
        hand_over(world, partition);
    world->is_noted &= !dies;
    for (size_t i = 0; i < ARRAY_LENGTH(out); i++)
        if (out[i])
            ticket_give_up(out[i]);
}

static void own_to_the_end(struct world *world, bool may_die)
{
    while (world->committed <= (RECORDS - 1) * 3 / 2)
        own(world, test_random(&world->seed, 150), may_die && test_random(&world->seed, 2));
    free(world->notes);
}

TEST_LOOP(owners_that_hand_over_finish_every_record_exactly_once, 25, NULL)
{
    struct world world = { .seed = (uint64_t)_i, .is_noted = true };
    own_to_the_end(&world, false);
    for (size_t i = 0; i < RECORDS; i++)
        ck_assert_int_eq(world.finishes[i], 1);
}

TEST_LOOP(owners_that_die_lose_no_record, 25, NULL)
{
    struct world world = { .seed = (uint64_t)_i };
    own_to_the_end(&world, true);
    for (size_t i = 0; i < RECORDS; i++)
        ck_assert_int_ge(world.finishes[i], 1);
}

TEST_LOOP(the_notes_of_an_earlier_topic_skip_nothing, 10, NULL)
{
    struct world earlier = { .seed = (uint64_t)_i };
    while (!earlier.notes)
        own(&earlier, 100, false);
    struct world world = { earlier.seed, 1000, earlier.committed, .notes = earlier.notes };
    own_to_the_end(&world, false);
    for (int64_t i = 0; i < RECORDS; i++)
        ck_assert_int_eq(world.finishes[i], i * 3 / 2 >= earlier.committed);
}

TEST(only_the_first_records_after_a_death_and_those_with_a_count_are_watched)
{
    const struct world world = { 0 };
    DONE(handover_done) struct handover handover = { .suspects = 2 };
    AUTO_FREE struct kafka_record *culprit = record_at(&world, 3);
    AUTO_FREE char *mark = handover_mark(culprit, WHOLE_RECORD);
    handover_take_deaths(&handover, mark, 2);
    for (int64_t i = 0; i < 5; i++) {
        AUTO_FREE struct kafka_record *record = record_at(&world, i);
        struct past past = handover_consult(&handover, record);
        ck_assert(past.is_watched == (i < 2 || i == 3));
        ck_assert_int_eq(past.deaths, i == 3 ? 2 : 0);
    }
}
