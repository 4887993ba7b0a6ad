#include "worker/sandbox/isolation/oom_score.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

void oom_score_raise(void)
{
    bool is_locked_out = geteuid() != 0 && prctl(PR_GET_DUMPABLE) != 1;
    if (is_locked_out)
        prctl(PR_SET_DUMPABLE, 1);
    file_overwrite(AT_FDCWD, "/proc/self/oom_score_adj", text_of_integer(RUN_OOM_SCORE).text);
    if (is_locked_out)
        prctl(PR_SET_DUMPABLE, 0);
}
