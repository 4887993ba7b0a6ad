/* Ties the core's ports to this worker's clock, threads, sandboxes, disk and Redis. */
#pragma once

#include "worker/core/ports.h"

extern const struct ports worker_ports;
