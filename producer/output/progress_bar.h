/* A progress bar on standard error. A process has one such line, so the state is global. */
#pragma once

#include "producer/client/fleet/progress.h"

/* Whether standard error is a terminal that can show a bar. */
bool progress_bar_is_possible(void);
/* Cheap to call often: it redraws ten times a second at most. */
void progress_bar_draw(const struct progress *progress);
void progress_bar_erase(void);
