/* Lets a `submit --file` that did not finish be repeated. Until it finishes, a small file in the
 * user's state folder names its batch. The same requests to the same fleet then get the same run
 * ids, and so their receipts answer. It blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/settings/settings.h"

#define BATCH_NAME_BYTES_MAX 200

/* Zeroed, it is not open. */
struct bookmark {
    char *batch; /* What the run ids start with. */
    bool is_resumed;
    char *path; /* NULL if nothing is remembered. */
    int fd;
};

/* Names the batch of these requests. It does without a state folder, if it must. */
int bookmark_open(const struct settings *settings, const struct digest *requests,
                  struct bookmark *bookmark, struct error *err);
/* Before the first request is sent. */
void bookmark_keep(struct bookmark *bookmark);
/* The batch is finished, so the same requests would be a new one. */
void bookmark_forget(struct bookmark *bookmark);
void bookmark_done(struct bookmark *bookmark);
