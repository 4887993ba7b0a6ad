#include "worker/run/run.h"

enum stage stage_hold(struct run *run)
{
    return run->finished_event ? STAGE_RECORD : STAGE_GIVE_UP;
}
