#include "worker/sandbox/docker/owner.h"

#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

TEST(an_owner_is_dead_only_if_that_is_certain)
{
    AUTO_FREE char *own = owner_of_process();
    AUTO_FREE char *earlier = string_format("%s1", own); /* It had the same process id. */
    AUTO_FREE char *elsewhere = string_format("x%s", earlier);
    ck_assert_int_eq(owner_judge(own, own), OWNER_ALIVE);
    ck_assert_int_eq(owner_judge(own, earlier), OWNER_DEAD);
    ck_assert_int_eq(owner_judge(own, elsewhere), OWNER_UNKNOWN);
    ck_assert_int_eq(owner_judge(own, "anything"), OWNER_UNKNOWN);

    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0)
        _exit(fd_write_all(ends[1], slice_of(owner_of_process())));
    AUTO_BUFFER struct buffer child = { 0 };
    fd_read_some(ends[0], KIB, &child);
    waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
    ck_assert_int_eq(owner_judge(own, child.data), OWNER_DEAD);
    waitpid(pid, NULL, 0);
    ck_assert_int_eq(owner_judge(own, child.data), OWNER_DEAD);
}
