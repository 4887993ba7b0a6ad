/* The isolation that an operator insists on, and what falls short of it. No I/O happens here, and
 * every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/settings/settings.h"
#include "worker/sandbox/protocol.h"

struct terms {
    enum strictness strictness;
    bool allows_untrusted_local;
};

struct terms terms_read(const struct settings *settings);

/* `no_cgroup` is why there is none, or NULL. */
int terms_check_native(const struct terms *terms, const struct error *no_cgroup, bool is_root,
                       struct error *err);
/* For a launcher that is root. `effective` is the first word of its set of capabilities. */
int terms_check_capabilities(enum backend_kind backend, uint32_t effective, struct error *err);
int terms_check_local(const struct terms *terms, const struct sandbox_spec *spec,
                      struct error *err);
