/* Publishes and revokes units, with a client that has a key. Both write to the audit trail first,
 * and give {"unit_id", "version", "state", "signer", "digest"}. Both block. */
#pragma once

#include "producer/client/registry/registry_client.h"
#include "shared/unit/folder.h"

/* `folder` has passed its checks. Publishing the same content again changes nothing. */
int registry_publish(struct registry_client *registry, const struct unit_folder *folder,
                     struct json **ret_row, struct error *err);
/* `reason` may be NULL. */
int registry_revoke(struct registry_client *registry, const char *id, int64_t version,
                    const char *reason, struct json **ret_row, struct error *err);
