/* The files of a published unit or a cached build in Redis; users' files are in blob_store.h. A
 * blob is a hash with the field "version", and with its chunks in the fields "0", "1" and so on, so
 * that no one command holds the server up. Everything here blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"

#define BLOB_VERSION "1"
#define BLOB_CHUNK_BYTES (512 * KIB)

/* Empty past the end. */
struct slice blob_chunk(struct slice content, size_t index);

/* Readers see the blob whole or not at all. It replaces whatever had the key. */
int blob_upload(struct redis *redis, const char *key, struct slice content, struct error *err);

/* Fails with ERR_FILES_UNAVAILABLE if the blob is missing, has more than `limit` bytes, or does not
 * match `digest`. */
int blob_fetch(struct redis *redis, const char *key, const struct digest *digest, size_t limit,
               struct buffer *ret_content, struct error *err);
