/* Checks a backend against the isolation that --strictness requires. No I/O happens here, and every
 * error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "worker/sandbox/protocol.h"

struct requirements {
    enum strictness strictness;
    bool allows_untrusted_local;
};

/* `no_cgroup` says why the launcher has no cgroup, and is NULL if it has one. */
int requirements_check_native(const struct requirements *requirements,
                              const struct error *no_cgroup, bool is_root, struct error *err);
/* For a launcher that is root. `effective` is the first word of its set of capabilities. */
int requirements_check_capabilities(enum backend_kind backend, uint32_t effective,
                                    struct error *err);
int requirements_check_local(const struct requirements *requirements,
                             const struct sandbox_spec *spec, struct error *err);
