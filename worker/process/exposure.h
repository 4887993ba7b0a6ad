/* Keeps the secrets' folder out of what runs see. A run that could read it would need no grant of a
 * secret, and nothing would redact what it prints. */
#pragma once

#include "shared/policy/policy.h"

/* Fails with ERR_USAGE if --secrets-dir lies in a folder that runs see or may mount. One that does
 * not exist passes. Blocks. */
int exposure_check(const struct settings *settings, const struct policies *policies,
                   const char *python, struct error *err);
