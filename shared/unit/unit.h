/* A unit that is fit to run: a manifest that passed every check, and what goes with it. */
#pragma once

#include "shared/unit/batching.h"
#include "shared/unit/contract.h"
#include "shared/unit/manifest.h"
#include "shared/unit/resident.h"

/* Never changes once it is made, so any thread may read it. */
struct unit {
    struct manifest *manifest;
    struct json *extras; /* `metadata.runfleet`, with its defaults. */
    struct limits limits;
    struct residence residence;
    struct batching batching;
    char *working_directory; /* Normalised, and relative to the workspace. */
    struct digest files;     /* Of its packed tree; "" if it has no files. */
    struct contracts contracts;
    struct token signer; /* The id of its publisher's key; "" unless it is published. */
    bool is_published;   /* Its files are a blob in Redis, and not on this host from the start. */
};

enum side_effect {
    SIDE_EFFECT_NO,
    SIDE_EFFECT_YES,
    SIDE_EFFECT_UNKNOWN
};

void unit_free(struct unit *unit);
DEFINE_AUTO(struct unit *, unit_free)

/* Whether the id fits in a request, and does not end in what looks like "@VERSION". */
bool unit_id_can_be_requested(const char *id);

/* Adds every problem with a manifest, under the name `file`, and gives NULL if there is any. */
struct unit *unit_new(const struct json *document, const char *file, struct problems *problems);

/* The digest that its author vouches for: `integrity.digest`, or else the manifest's own. */
const char *unit_pinned_digest(const struct unit *unit);
/* Adds a problem if the pinned digest is not the manifest's own. */
void unit_check_integrity(const struct unit *unit, const char *file, struct problems *problems);

/* Tells apart units that could behave differently: it covers manifest, contracts and files. */
struct digest unit_content_digest(const struct unit *unit);

/* {"id", "version", "digest", "files_digest"}, as records name a unit. NULL stays NULL. */
struct json *unit_describe(const struct unit *unit);

bool unit_has_secrets(const struct unit *unit);
/* Whether it has a build command, or dependencies to install. */
bool unit_needs_build(const struct unit *unit);
enum side_effect unit_side_effect(const struct unit *unit);
bool unit_is_idempotent(const struct unit *unit);
bool unit_wants_network(const struct unit *unit);
/* Whether it speaks the agent protocol. Accepts NULL. */
bool unit_is_agent(const struct unit *unit);
