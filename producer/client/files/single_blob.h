/* Stores and finds one blob, outside any request. A blob may also have a name, as an artifact.
 * Everything here blocks. */
#pragma once

#include "producer/client/files/upload.h"

/* Gives {"blob" or "tree", "size_bytes"}. Unless `artifact` is NULL, the file also becomes the next
 * version of that artifact, and the row also has "saved_as", "version" and "from". */
int single_blob_put(struct blob_client *blobs, const struct upload *upload, const char *artifact,
                    struct json **ret_row, struct error *err);
/* `reference` is a digest, or artifact://NAME[@VERSION]. */
int single_blob_find(struct blob_client *blobs, const char *reference,
                     struct blob_store_item *ret_item, struct error *err);
