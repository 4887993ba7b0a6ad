/* Changes a workspace's files. Each change is a request, which is admitted, sandboxed and audited
 * like any other. Everything here blocks. */
#pragma once

#include "producer/client/files/upload.h"
#include "producer/client/runs/sender.h"

/* The caller sets the first group of fields, and zeroes the rest. It serves one change, and must
 * not move. */
struct workspace_edit {
    const struct fleet *fleet;
    const struct route *route;
    const char *workspace;
    const struct json
        *members; /* More members for the request, such as its `limits`. May be NULL. */
    struct sender_options sending;

    struct blob_client blobs;
    struct batch batch;
    struct sender sender; /* After a failure, it knows whether a request is still open. */
    struct json *result;  /* Of the run, which may have failed even if the call succeeds. */
};

/* Puts a file, or what a folder holds, at `path`. */
int workspace_edit_put(struct workspace_edit *edit, const struct upload *upload, const char *path,
                       struct error *err);
/* Makes the workspace a git repository with a first commit, unless it is one. The run prints the id
 * of the commit at HEAD. */
int workspace_edit_git_init(struct workspace_edit *edit, struct error *err);
void workspace_edit_done(struct workspace_edit *edit);
