#include "worker/sandbox/warm/rules.h"

#include "tests/support/test.h"

#define PYTHON "/opt/python/bin/python3"
#define USUAL "HOME=/tmp LANG=C.UTF-8 PYTHONUNBUFFERED=1 "

static const struct {
    const char *argv, *environment, *mount_target;
    int64_t rows;
    bool suits;
} steps[] = {
    { PYTHON " -Iu main.py", USUAL, "", 0, true },
    { PYTHON " -Iu -B /tmp/shim.py -c x", USUAL "TZAR=1 HOMEPAGE=x", "/opt/python2", 0, true },
    { "/usr/bin/python3 -Iu main.py", USUAL, "", 0, false },
    { PYTHON " -I main.py", USUAL, "", 0, false },
    { PYTHON " main.py x", USUAL, "", 0, false },
    { PYTHON " -Iu", USUAL, "", 0, false },
    { PYTHON " -Iu -B", USUAL, "", 0, false },
    { PYTHON " -Iu -mpackage.py", USUAL, "", 0, false },
    { PYTHON " -Iu main.pyc", USUAL, "", 0, false },
    { PYTHON " -Iu folder", USUAL, "", 0, false },
    { PYTHON " -Iu main.py", USUAL, "", 24, false },
    { PYTHON " -Iu main.py", "HOME=/tmp", "", 0, false },
    { PYTHON " -Iu main.py", "HOME=/tmp LANG=C", "", 0, false },
    { PYTHON " -Iu main.py", "HOME=/data " USUAL, "", 0, false },
    { PYTHON " -Iu main.py", USUAL "LC_ALL=C", "", 0, false },
    { PYTHON " -Iu main.py", USUAL "TZ=UTC-3", "", 0, false },
    { PYTHON " -Iu main.py", USUAL "LD_LIBRARY_PATH=/workspace", "", 0, false },
    { PYTHON " -Iu main.py", USUAL, "/opt", 0, false },
    { PYTHON " -Iu main.py", USUAL, "/opt/python/lib", 0, false },
};

TEST_ROWS(only_a_script_that_would_start_alike_suits, steps)
{
    AUTO_STRINGS struct strings prefixes = { 0 };
    DONE(sandbox_spec_done) struct sandbox_spec sandbox = { 0 };
    DONE(step_spec_done) struct step_spec step = { .terminal.rows = row->rows };
    strings_add(&prefixes, "/opt/python");
    strings_add_split(&sandbox.mount_targets, row->mount_target, ' ');
    strings_add_split(&step.argv, row->argv, ' ');
    strings_add_split(&step.environment, row->environment, ' ');
    ck_assert_int_eq(warm_suits(PYTHON, &prefixes, &sandbox, &step), row->suits);
}

static const struct {
    struct warm_state state;
    int64_t now_ms;
    bool stops;
} moments[] = {
    { { .phase = WARM_ABSENT }, WARM_UNUSED_MS_MAX, false },
    { { .phase = WARM_STARTING }, 1, false },
    { { .phase = WARM_STARTING }, WARM_UNUSED_MS_MAX, true },
    { { .phase = WARM_READY, .forks = WARM_FORKS_MAX - 1 }, 1, false },
    { { .phase = WARM_READY, .forks = WARM_FORKS_MAX }, 1, true },
    { { .phase = WARM_READY, .used_ms = 1 }, WARM_UNUSED_MS_MAX, false },
    { { .phase = WARM_READY, .used_ms = 1 }, WARM_UNUSED_MS_MAX + 1, true },
    { { .phase = WARM_BROKEN }, 1, true },
};

TEST_ROWS(a_parent_lasts_while_it_is_used_and_for_so_many_forks, moments)
{
    ck_assert_int_eq(warm_should_stop(&row->state, row->now_ms), row->stops);
}

TEST(a_parent_starts_for_a_tenant_that_wants_one_and_has_none)
{
    struct warm_slot slot = { .parents = { { WARM_READY, .tenant = "a" } },
                              .tenant = "ab",
                              .retry_ms = 5 };
    ck_assert_int_eq(warm_find(&slot), -1);
    ck_assert_int_eq(warm_place_to_start(&slot, 5), -1);
    slot.is_wanted = true;
    ck_assert_int_eq(warm_place_to_start(&slot, 4), -1);
    ck_assert_int_eq(warm_place_to_start(&slot, 5), 1);
    slot.parents[1] = (struct warm_state){ WARM_STARTING, .tenant = "ab" };
    ck_assert_int_eq(warm_find(&slot), 1);
    ck_assert_int_eq(warm_place_to_start(&slot, 5), -1);
}

TEST(in_a_full_slot_only_a_parent_that_is_long_passed_by_makes_room)
{
    struct warm_slot slot = { .tenant = "new", .is_wanted = true };
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++)
        slot.parents[i] = (struct warm_state){ WARM_READY, .used_script = i == 2 ? 1 : 9 };
    slot.scripts = WARM_PASSED_BY_MAX;
    ck_assert_int_eq(warm_place_to_start(&slot, 0), -1);
    slot.scripts++;
    ck_assert_int_eq(warm_place_to_start(&slot, 0), 2);
}
