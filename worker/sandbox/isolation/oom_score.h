/* Makes the kernel kill the processes of runs first when memory runs out. */
#pragma once

#define RUN_OOM_SCORE 1000

/* Gives the caller, and what it starts, that score. With CAP_SYS_RESOURCE this also keeps them from
 * lowering it. A child of vfork() changes only its own.
 *
 * Without root, the caller is dumpable for a moment, as it may not write its score otherwise. So no
 * process of a run may be able to see it yet. */
void oom_score_raise(void);
