/* The file of --mount-allowlist: {"roots": [{"path", "read_only"}], "blocked_patterns": […]}. */
#pragma once

#include "shared/settings/settings.h"

/* Zeroed, it is empty. */
struct allowlist {
    struct strings grants;  /* Its roots, as grant_parse() reads them. */
    struct strings blocked; /* Shell patterns, each for one name or a run of names. */
};

/* Without a file, or one without `blocked_patterns`, the usual homes of credentials are blocked.
 * Blocks. Fails with ERR_USAGE. */
int allowlist_read(const struct settings *settings, struct allowlist *allowlist, struct error *err);
/* The same, with the grants of --allow-mount too. */
int allowlist_read_with_flags(const struct settings *settings, struct allowlist *allowlist,
                              struct error *err);
void allowlist_done(struct allowlist *allowlist);
