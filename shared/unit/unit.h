/* A unit that is fit to run: a manifest that passed every check, and what goes with it. */
#pragma once

#include "shared/unit/manifest.h"

/* Never changes once it is made, so any thread may read it. */
struct unit {
    struct manifest *manifest;
    struct json *extras; /* `metadata.runfleet`, with its defaults. */
    struct limits limits;
    char *working_directory; /* Normalised, and relative to the workspace. */
    struct digest files;     /* Of its packed tree; "" if it has no files. */
};

enum side_effect {
    SIDE_EFFECT_NO,
    SIDE_EFFECT_YES,
    SIDE_EFFECT_UNKNOWN
};

void unit_free(struct unit *unit);
DEFINE_AUTO(struct unit *, unit_free)

/* Adds every problem with a manifest, under the name `file`, and gives NULL if there is any. */
struct unit *unit_new(const struct json *document, const char *file, struct problems *problems);

/* The digest that its author vouches for: `integrity.digest`, or else the one that it has. */
const char *unit_pinned_digest(const struct unit *unit);
/* Adds a problem if that is not the one that it has. */
void unit_check_integrity(const struct unit *unit, const char *file, struct problems *problems);

enum side_effect unit_side_effect(const struct unit *unit);
bool unit_is_idempotent(const struct unit *unit);
bool unit_wants_network(const struct unit *unit);
