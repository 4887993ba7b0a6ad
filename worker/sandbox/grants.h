/* All that the policies of a config let runs have, as a backend must know it. A backend gets the
 * grants of its start as flags, and those of each reload from the reader; see reader_protocol.h. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/policy/allowlist.h"

#define GRANTS_BYTES_MAX (16 * MIB)

/* Zeroed, it grants nothing. */
struct grants {
    struct allowlist mounts;
    bool has_network;
    struct strings images, container_options; /* Shell patterns, for the docker backend. */
};

/* Equal grants give equal bytes. The caller frees the buffer. */
struct buffer grants_pack(const struct grants *grants);
/* Adds what grants_pack() gave. A NUL must follow `pack`. */
void grants_unpack(struct slice pack, struct grants *grants);
void grants_done(struct grants *grants);
