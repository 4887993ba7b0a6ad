#include "worker/sandbox/isolation/child.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.h"

struct mark {
    size_t depth;
    volatile char *place;
};

static int leave_a_mark(void *context)
{
    struct mark *mark = context;
    /* Where the stack would grow next, so that no sanitizer moves or guards it. */
    mark->place = (char *)__builtin_frame_address(0) - mark->depth;
    *mark->place = 1;
    return 7;
}

static const size_t depths[] = { 8 * KIB, 31 * KIB, 33 * KIB, 60 * KIB };

TEST_ROWS(a_child_writes_to_the_callers_memory_and_leaves_nothing_on_the_stack, depths)
{
    struct mark mark = { .depth = *row };
    struct rusage usage;
    int status = child_run_sharing_memory(0, leave_a_mark, &mark, &usage);
    bool is_wiped = mark.place && *mark.place == 0;
    ck_assert(is_wiped);
    ck_assert_int_eq(WEXITSTATUS(status), 7);
}

static int die(void *context)
{
    (void)context;
    return kill(getpid(), SIGKILL);
}

TEST(the_caller_outlives_a_child_that_is_killed)
{
    struct rusage usage;
    int status = child_run_sharing_memory(0, die, NULL, &usage);
    ck_assert_int_eq(WTERMSIG(status), SIGKILL);
}
