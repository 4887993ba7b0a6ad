/* Receipts for a single process, where no owner can vanish and so no lease ever ends. */
#pragma once

#include "worker/core/ports.h"

struct receipts *receipts_new_in_memory(struct loop *loop);
