/* What publish.c keeps about a run. */
#pragma once

#include "shared/base/error.h"

struct publication {
    unsigned cuts; /* How often its result was made smaller. */
};
