/* Fills in what CLOSED, and so the run's result, says of a container. No I/O happens here. */
#pragma once

#include "worker/sandbox/docker/container.h"

void report_write(const struct container *container, const struct sandbox_spec *spec,
                  const struct json *image, bool has_confirmed_mounts, struct sandbox_end *end);
/* Adds what the guest has told at the end of a step. */
void report_usage(const struct guest_usage *usage, const struct sandbox_spec *spec,
                  struct sandbox_end *end);
