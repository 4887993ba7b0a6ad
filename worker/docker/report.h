/* What CLOSED says of a container, which is all that a result knows of it. No I/O happens here. */
#pragma once

#include "worker/docker/box.h"

void report_write(const struct box *box, const struct sandbox_spec *spec, const struct json *image,
                  bool has_confirmed_mounts, struct sandbox_end *end);
