/* Fetches what a listing names from the blob store. Runs have made the listing, so nothing in it is
 * trusted. Everything here blocks, and holds only a few chunks in memory. */
#pragma once

#include "producer/client/files/blob_client.h"
#include "producer/client/files/target.h"

/* Writes the file or folder `path` of a listing, or all of the listing for ".". A folder's content
 * goes into the destination folder, beside what is there. A file becomes the destination, or goes
 * into it if that is a folder. With `as_tar`, the destination becomes a tar file of either.
 *
 * A link that would lead out of the destination gets a notice and is left out. The rest is still
 * written, and then the call fails. */
int download(struct blob_client *blobs, const struct listing *listing, const char *path,
             const struct destination *to, bool as_tar, struct error *err);
int download_blob(struct blob_client *blobs, const struct blob_store_item *item,
                  const struct destination *to, unsigned mode, struct error *err);
