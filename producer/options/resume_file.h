/* Lets a `submit --file` that did not finish be repeated. Until it finishes, a small file in the
 * user's state folder names its batch. The same requests to the same fleet then get the same run
 * ids, and so their receipts answer. It blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/settings/settings.h"

#define BATCH_NAME_BYTES_MAX 200

/* Zeroed, it is not open. */
struct resume_file {
    char *batch; /* What the run ids start with. */
    bool is_resumed;
    char *path; /* NULL if nothing is remembered. */
    int fd;
};

/* Names the batch of these requests. It does without a state folder, if it must. */
int resume_file_open(const struct settings *settings, const struct digest *requests,
                     struct resume_file *resume, struct error *err);
/* Writes the batch's name to the file. Call it before the first request is sent. */
void resume_file_keep(struct resume_file *resume);
/* The batch is finished, so the same requests would be a new one. */
void resume_file_forget(struct resume_file *resume);
void resume_file_done(struct resume_file *resume);
