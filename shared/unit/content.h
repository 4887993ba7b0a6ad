/* Checks a unit's files against its manifest. No I/O happens here. */
#pragma once

#include "shared/files/tree.h"
#include "shared/unit/unit.h"

/* Arranges `files` as the unit's workspace will start, and adds every problem. `manifest` is the
 * document as it is written, and may have problems of its own. */
void content_arrange(const struct json *manifest, const char *manifest_path, struct tree *files,
                     struct problems *problems);

/* "sha256:" and the digest of the checkout among a repository unit's files. The caller frees it. */
char *content_checkout_digest(const struct tree *files);
