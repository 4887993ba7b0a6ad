/* Turns flags into members of a request. Every error is ERR_USAGE, except those of sending files to
 * the blob store, which blocks. */
#pragma once

#include "producer/client/runs/batch.h"
#include "producer/options/local_files.h"

#define REQUEST_SETTINGS SETTING_TIMEOUT, SETTING_LIMIT, SETTING_LABEL
#define REQUEST_FILE_SETTINGS                                                                      \
    SETTING_PUT, UPLOAD_SETTINGS, SETTING_COLLECT, SETTING_OUTPUT_DIR, SETTING_LAYOUT

struct request_flags {
    const struct settings *settings;
    struct blob_client *blobs; /* For --put and --input. */
    /* The `files` that --put gives, once a request has needed them: [1] for units, [0] for other
     * kinds. */
    struct json *files[2];
    int64_t not_before_ms; /* What --at or --delay gives, once a request has needed it. */
};

/* Adds to a request what the flags say. The flags win over what the request has already. */
int request_flags_apply(struct request_flags *flags, struct json *request, struct error *err);
void request_flags_done(struct request_flags *flags);

/* Sets the `input` or the `input_blob` that --input stands for. */
int request_flags_set_input(const struct request_flags *flags, struct json *request,
                            struct error *err);
/* Sets the `cwd` and `env` of an `exec`. */
int request_flags_set_cwd_and_env(const struct settings *settings, struct json *exec,
                                  struct error *err);

/* Fails unless all are UTF-8, which is all that a request can carry. */
int request_check_texts(const struct strings *texts, struct error *err);

/* The object under `key`, which is added if it is missing. NULL if something else is there. */
struct json *object_under(struct json *parent, const char *key);
