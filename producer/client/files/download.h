/* What a listing names, on its way from the blob store to this machine. Runs have made it, so
 * nothing in it is trusted. Everything here blocks, and holds only a few chunks in memory. */
#pragma once

#include "producer/client/files/blob_client.h"

/* Writes the file or folder `path` of a listing, or all of it for ".". A folder's content goes into
 * the folder `target`, beside what is there. A file becomes `target`, or goes into it if that is a
 * folder. With `as_tar`, either becomes the tar file `target`. "-" is standard output.
 *
 * A link that would lead out of the target is logged and left out; the rest is then written, and
 * it fails. */
int download(struct blob_client *blobs, const struct listing *listing, const char *path,
             const char *target, bool as_tar, struct error *err);
/* Writes a blob to a path that the user has named. */
int download_blob(struct blob_client *blobs, const struct blob_store_item *item, const char *path,
                  unsigned mode, struct error *err);
