#include "worker/warm/rules.h"

#include "tests/support/test.h"

#define PYTHON "/opt/python/bin/python3"
#define USUAL "HOME=/tmp LANG=C.UTF-8 "

static const struct {
    const char *argv, *environment, *mount_target;
    int64_t rows;
    bool suits;
} steps[] = {
    { PYTHON " -I main.py", USUAL, "", 0, true },
    { PYTHON " -I -B /tmp/shim.py -c x", USUAL "TZAR=1 HOMEPAGE=x", "/opt/python2", 0, true },
    { "/usr/bin/python3 -I main.py", USUAL, "", 0, false },
    { PYTHON " main.py x", USUAL, "", 0, false },
    { PYTHON " -I", USUAL, "", 0, false },
    { PYTHON " -I -B", USUAL, "", 0, false },
    { PYTHON " -I -mpackage.py", USUAL, "", 0, false },
    { PYTHON " -I main.pyc", USUAL, "", 0, false },
    { PYTHON " -I folder", USUAL, "", 0, false },
    { PYTHON " -I main.py", USUAL, "", 24, false },
    { PYTHON " -I main.py", "HOME=/tmp", "", 0, false },
    { PYTHON " -I main.py", "HOME=/tmp LANG=C", "", 0, false },
    { PYTHON " -I main.py", "HOME=/data " USUAL, "", 0, false },
    { PYTHON " -I main.py", USUAL "LC_ALL=C", "", 0, false },
    { PYTHON " -I main.py", USUAL "TZ=UTC-3", "", 0, false },
    { PYTHON " -I main.py", USUAL "LD_LIBRARY_PATH=/workspace", "", 0, false },
    { PYTHON " -I main.py", USUAL, "/opt", 0, false },
    { PYTHON " -I main.py", USUAL, "/opt/python/lib", 0, false },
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
    bool stops, starts;
} moments[] = {
    { { .phase = WARM_ABSENT }, WARM_UNUSED_MS_MAX, false, false },
    { { .phase = WARM_ABSENT, .is_wanted = true, .retry_ms = 5 }, 4, false, false },
    { { .phase = WARM_ABSENT, .is_wanted = true, .retry_ms = 5 }, 5, false, true },
    { { .phase = WARM_STARTING, .is_wanted = true }, 1, false, false },
    { { .phase = WARM_STARTING }, WARM_UNUSED_MS_MAX, true, false },
    { { .phase = WARM_READY, .is_wanted = true, .forks = WARM_FORKS_MAX - 1 }, 1, false, false },
    { { .phase = WARM_READY, .forks = WARM_FORKS_MAX }, 1, true, false },
    { { .phase = WARM_READY, .used_ms = 1 }, WARM_UNUSED_MS_MAX, false, false },
    { { .phase = WARM_READY, .used_ms = 1 }, WARM_UNUSED_MS_MAX + 1, true, false },
    { { .phase = WARM_BROKEN }, 1, true, false },
};

TEST_ROWS(a_parent_lasts_while_it_is_used_and_for_so_many_forks, moments)
{
    ck_assert_int_eq(warm_should_stop(&row->state, row->now_ms), row->stops);
    ck_assert_int_eq(warm_should_start(&row->state, row->now_ms), row->starts);
}
