#include "worker/sandbox/guest/descendants.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define CHILDREN_FILE "/proc/thread-self/children"

int descendants_adopt(void)
{
    return access(CHILDREN_FILE, R_OK) < 0 ? -1 : prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* A child's id is not reused before it is reaped, which only the caller does. */
static void signal_children(int number)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_STRINGS struct strings children = { 0 };
    struct error err;
    if (file_read(AT_FDCWD, CHILDREN_FILE, 64 * MIB, &text, &err) == 0)
        strings_add_split(&children, buffer_text(&text), ' ');
    for (size_t i = 0; i < children.count; i++) {
        int64_t pid;
        if (text_to_integer(children.items[i], &pid) && pid > 1) {
            kill((pid_t)-pid, number);
            kill((pid_t)pid, number);
        }
    }
}

void descendants_signal(int number)
{
    if (getpid() == 1)
        kill(-1, number);
    else
        signal_children(number);
}

/* kill(-1) walks every process of the host, so it is spared where nothing is left. Without it, each
 * death may bring new orphans. */
void descendants_end(void)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (pid > 0)
            continue;
        descendants_signal(SIGKILL);
        while (waitpid(-1, NULL, __WALL) > 0 && getpid() == 1)
            continue;
    }
}

int64_t descendants_cpu_us(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * INT64_C(1000000) +
           usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}
