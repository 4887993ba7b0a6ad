#include "worker/plan/verdict.h"

#include "tests/support/test.h"

/* `last` is how the last of the `ended` steps ended; those before it succeeded. */
static const struct {
    enum progress progress;
    enum error_code verdict;
    size_t main_step, ended;
    struct step_exit last;
    int64_t oom_kills;
    enum error_code end;
    bool stopped;
    bool is_host_short;
} outcomes[] = {
    { PROGRESS_ENDED, ERR_NONE, .ended = 1 },
    { PROGRESS_ENDED, ERR_NONE, .main_step = 1, .ended = 2 },
    { PROGRESS_ENDED, ERR_NONE, .ended = 1, .stopped = true },
    { PROGRESS_ENDED, ERR_NONE, .ended = 1, .end = ERR_SYSTEM },
    { PROGRESS_ENDED, ERR_NONE, .ended = 1, .oom_kills = 1 },
    { PROGRESS_ENDED, ERR_NONZERO_EXIT, .ended = 1, .last = { .code = 3 } },
    { PROGRESS_ENDED, ERR_KILLED_BY_SIGNAL, .ended = 1, .last = { .code = -1, .signal = 11 } },
    { PROGRESS_ENDED, ERR_OUT_OF_MEMORY, .ended = 1, .last = { .code = 137 }, .oom_kills = 1 },
    { PROGRESS_ENDED, ERR_TIMEOUT, .ended = 1, .last = { .code = -1, .signal = 9, .timed_out = 1 },
      .oom_kills = 1 },
    { PROGRESS_ENDED, ERR_HOST_OUT_OF_MEMORY, .ended = 1, .oom_kills = 1, .is_host_short = true },
    { PROGRESS_ENDED, ERR_HOST_OUT_OF_MEMORY, .ended = 1, .last = { .code = -1, .timed_out = 1 },
      .oom_kills = 1, .is_host_short = true },
    { PROGRESS_NEVER_STARTED, ERR_HOST_OUT_OF_MEMORY, .main_step = 1, .ended = 1,
      .last = { .code = -1, .signal = 9 }, .oom_kills = 1, .is_host_short = true },
    { PROGRESS_UNKNOWN, ERR_KILLED_BY_SIGNAL, .ended = 1, .last = { .code = -1, .signal = 9 },
      .stopped = true },
    { PROGRESS_UNKNOWN, ERR_SYSTEM, .end = ERR_SYSTEM },
    { PROGRESS_UNKNOWN, ERR_SYSTEM, .main_step = 1, .ended = 1, .end = ERR_SYSTEM },
    { PROGRESS_NEVER_STARTED, ERR_SYSTEM, .main_step = 1, .end = ERR_SYSTEM },
    { PROGRESS_NEVER_STARTED, ERR_SYSTEM, .main_step = 1, .ended = 1, .stopped = true },
    { PROGRESS_NEVER_STARTED, ERR_ISOLATION_UNAVAILABLE, .end = ERR_ISOLATION_UNAVAILABLE },
    { PROGRESS_NEVER_STARTED, ERR_COMMAND_NOT_FOUND, .ended = 1,
      .last = { .code = -1, .error = { .code = ERR_COMMAND_NOT_FOUND } } },
    { PROGRESS_NEVER_STARTED, ERR_STAGING_FAILED, .main_step = 1, .ended = 1, .last = { .code = 1 },
      .end = ERR_SYSTEM },
    { PROGRESS_NEVER_STARTED, ERR_OUT_OF_MEMORY, .main_step = 1, .ended = 1,
      .last = { .code = -1, .signal = 9 }, .oom_kills = 1 },
};

TEST_ROWS(an_outcome_says_how_far_the_run_came_and_why, outcomes)
{
    struct step steps[3] = { 0 };
    struct step_outcome ends[3] = { 0 };
    struct plan plan = { .steps = steps,
                         .main_step = row->main_step,
                         .step_count = row->main_step + 1 };
    struct outcome outcome = {
        .steps = ends,
        .step_count = row->ended,
        .end = { .error = { .code = row->end },
                 .oom_kills = row->oom_kills,
                 .limits_met = row->is_host_short ? 0 : MET_MEMORY },
        .stopped = row->stopped,
    };
    if (row->ended > 0)
        outcome.steps[row->ended - 1].exit = row->last;
    ck_assert_int_eq(verdict_progress(&plan, &outcome), row->progress);

    struct error err;
    int status = verdict_of_steps(&plan, &outcome, false, &err);
    ck_assert_str_eq(error_name(status < 0 ? err.code : ERR_NONE), error_name(row->verdict));

    bool is_own_end = row->verdict == ERR_NONZERO_EXIT || row->verdict == ERR_KILLED_BY_SIGNAL;
    ck_assert_int_eq(verdict_of_steps(&plan, &outcome, true, &err), is_own_end ? 0 : status);
}
