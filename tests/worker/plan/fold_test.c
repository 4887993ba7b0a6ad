#include "worker/plan/fold.h"

#include <string.h>

#include "tests/support/test.h"

#define HOME "/workspace/app"

static struct plan plan_new(void)
{
    struct plan plan;
    plan_init(&plan, &(struct limits){ 0 }, "");
    return plan;
}

static void add_stage(struct plan *plan, const char *directory, const char *name, struct slice text)
{
    buffer_add_slice(&plan_add_helper(plan, STEP_STAGE, name, directory)->input, text);
}

static const struct strings *add_command_and_fold(struct plan *plan)
{
    plan_add_command(plan, HOME, "python3");
    plan_add_helper(plan, STEP_COLLECT, "out", HOME);
    plan_fold_texts(plan);
    ck_assert_int_eq(plan->steps[plan->main_step].spec.kind, STEP_COMMAND);
    ck_assert_int_eq(plan->steps[plan->main_step + 1].spec.kind, STEP_COLLECT);
    ck_assert_uint_eq(plan->step_count, plan->main_step + 2);
    return &plan->steps[plan->main_step].spec.texts;
}

TEST(small_files_travel_with_the_command_in_their_order)
{
    DONE(plan_done) struct plan plan = plan_new();
    add_stage(&plan, "/tmp", "shim.py", slice_of("pass"));
    add_stage(&plan, HOME, "empty", slice_of(""));
    const struct strings *texts = add_command_and_fold(&plan);
    const char *const wanted[] = { "/tmp/shim.py", "pass", "empty", "" };
    ck_assert_uint_eq(plan.main_step, 0);
    ck_assert_uint_eq(texts->count, ARRAY_LENGTH(wanted));
    for (size_t i = 0; i < texts->count; i++)
        ck_assert_str_eq(texts->items[i], wanted[i]);
}

static const struct {
    const char *directory;
    size_t size;
    char byte;
    size_t steps_left;
} middles[] = {
    { HOME, TEXTS_BYTES_MAX - 3 * sizeof "a", 'x', 0 },
    { HOME, TEXTS_BYTES_MAX - 2 * sizeof "a", 'x', 1 },
    { HOME, TEXTS_BYTES_MAX - 2 * sizeof "a" + 1, 'x', 2 },
    { HOME, 1, '\0', 2 },
    { HOME "/inner", 1, 'x', 2 },
};

TEST_ROWS(a_file_that_does_not_suit_keeps_its_step_and_so_do_those_before_it, middles)
{
    DONE(plan_done) struct plan plan = plan_new();
    AUTO_FREE char *text = memset(memory_zeroed(row->size, 1), row->byte, row->size);
    add_stage(&plan, HOME, "a", slice_of(""));
    add_stage(&plan, row->directory, "b", (struct slice){ text, row->size });
    add_stage(&plan, HOME, "c", slice_of(""));
    ck_assert_uint_eq(add_command_and_fold(&plan)->count, 2 * (3 - row->steps_left));
    ck_assert_uint_eq(plan.main_step, row->steps_left);
}
