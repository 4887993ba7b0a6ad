#include "worker/launcher/loan.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.h"

static int leave_a_mark(void *context)
{
    /* Where the stack would grow next, so that no sanitizer moves or guards it. */
    volatile char *mark = (char *)__builtin_frame_address(0) - 8 * KIB;
    *mark = 1;
    *(volatile char **)context = mark;
    return 7;
}

TEST(a_child_writes_to_the_callers_memory_and_leaves_nothing_on_the_stack)
{
    volatile char *mark = NULL;
    struct rusage usage;
    int status = loan_run(0, leave_a_mark, (void *)&mark, &usage);
    bool is_wiped = mark && *mark == 0;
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
    int status = loan_run(0, die, NULL, &usage);
    ck_assert_int_eq(WTERMSIG(status), SIGKILL);
}
