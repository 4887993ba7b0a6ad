/* Writes the files that a result has collected into a folder of this machine. It blocks. */
#pragma once

#include "producer/client/files/blob_client.h"

/* Writes them beneath `inner` of `folder`, where nothing may leave `folder`, and takes their
 * content out of the result. Gives false if any is refused, cut short or missing, and logs why. */
bool collected_save(struct blob_client *blobs, struct json *result, const char *folder,
                    const char *inner);
