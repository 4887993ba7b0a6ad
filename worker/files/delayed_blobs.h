/* Keeps the blobs of a delayed request in the blob store until the request has run. */
#pragma once

#include "shared/record/request.h"
#include "worker/files/transfers.h"

/* Keeps each blob that the request names, or that one of its trees lists, for `wait_ms` and then
 * for a blob's usual lifetime. Fails with ERR_FILES_UNAVAILABLE or ERR_INVALID_REQUEST if the
 * request could not run. After any other error, it may be called again. Blocks. */
int delayed_blobs_keep(const struct transfers *transfers, const char *tenant,
                       const struct request *request, int64_t wait_ms, struct error *err);
