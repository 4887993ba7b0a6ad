/* The members of a request that flags stand for. Every error is ERR_USAGE, but for those of sending
 * files to the blob store, which blocks. */
#pragma once

#include "producer/client/files/upload.h"

#define DRAFT_SETTINGS SETTING_TIMEOUT, SETTING_LIMIT, SETTING_LABEL
#define DRAFT_FILE_SETTINGS                                                                        \
    SETTING_PUT, UPLOAD_SETTINGS, SETTING_COLLECT, SETTING_OUTPUT_DIR, SETTING_LAYOUT

struct draft {
    struct blob_client *blobs;
    /* What --put comes to for other kinds and for units, once a request has needed it. */
    struct json *files[2];
};

#define AUTO_DRAFT DONE(draft_done)

/* Adds to a request what the flags say. Where it says otherwise itself, they win. */
int draft_apply(struct draft *draft, struct json *request, struct error *err);
void draft_done(struct draft *draft);

/* Sets the `input` or the `input_blob` that --input stands for. */
int draft_set_input(struct blob_client *blobs, struct json *request, struct error *err);
/* Sets the `cwd` and `env` of an `exec`. */
int draft_set_surroundings(const struct settings *settings, struct json *exec, struct error *err);

/* Fails unless all are UTF-8, which is all that a request can carry. */
int draft_check_texts(const struct strings *texts, struct error *err);

/* The object under `key`, which is added if it is missing. NULL if something else is there. */
struct json *draft_object(struct json *parent, const char *key);
