/* The sink of `once`. It prints results in the order of their requests, and drops all else. */
#pragma once

#include "worker/core/ports.h"

struct sink *sink_new_printer(struct loop *loop, int fd);
