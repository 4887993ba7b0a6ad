/* Writes the files that a result has collected into a folder of this machine. It blocks. */
#pragma once

#include "producer/client/files/blob_client.h"
#include "producer/client/files/target.h"

/* Writes the files beneath the subfolder `inner` of the folder `to->path`, which nothing may leave,
 * and takes their content out of the result. Gives false, after a notice, if any file is refused,
 * cut short or missing. */
bool collected_save(struct blob_client *blobs, struct json *result, const struct destination *to,
                    const char *inner);
