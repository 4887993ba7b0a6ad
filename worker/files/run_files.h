/* The files of one attempt of a run: those that go in, those that come out, and its workspace.
 *
 * Each function says whose it is. The loop's never block. The pool's do, and after ERR_UNREACHABLE
 * may be called again. */
#pragma once

#include "shared/record/files.h"
#include "worker/core/ports.h"
#include "worker/files/contents.h"
#include "worker/files/receiver.h"
#include "worker/plan/files.h"
#include "worker/plan/secrets.h"

/* A folder of the store, and the hold on it. */
struct held_folder {
    struct cached_tree *tree; /* NULL if there is none. */
    struct digest key;
    size_t bytes;
};

struct run_files {
    struct transfers *transfers;
    const struct policy *policy;
    struct contents contents;
    struct staged_files staged;
    struct receiver *gathered, *snapshot; /* At the other ends of the staged files's descriptors. */
    struct held_folder read_only;
    size_t staged_bytes; /* What the request's `specs` take in the store. */
    struct collect_spec collect;

    struct lease lease; /* Its name is NULL without a workspace. */
    bool is_pinned;
    struct held_folder copy;
    struct digest unit_tree; /* Of a unit whose files lie over the workspace's, or "". */
    struct listing before, after;
    struct workspace next_head; /* Absent unless there is something to commit. */
    int64_t fetched_bytes, uploaded_bytes;
    bool is_stored; /* What the run left is in the blob store, and awaits only the commit. */
    /* The first few of the paths whose changes are not saved, as they hold a secret; redacted. */
    struct strings left_out;
    int64_t left_out_count;
};

/* The loop's. */
struct run_files *run_files_new(struct transfers *transfers, const struct policy *policy,
                                const char *workspace);
void run_files_free(struct run_files *files);
/* Before run_files_load(), and with the lease if it needs one. */
void run_files_make_room(struct run_files *files);
/* Removes this worker's copy of the workspace, which the blob store has too. */
void run_files_drop_copy(struct run_files *files);

/* The pool's. Fetches the request's input, files and workspace, and fills in `staged`. A
 * failure leaves that empty. */
int run_files_load(struct run_files *files, struct request *request,
                   const struct file_target *target, struct error *err);
/* Stores what the run has left, and adds that to its result. Any failure but ERR_UNREACHABLE goes
 * into the result, and that too unless it `may_retry`. */
int run_files_unload(struct run_files *files, const struct plan *plan,
                     const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                     struct json *result, struct error *err);
/* Brings this worker's copy up to `next_head`, once that is committed. */
void run_files_update_copy(struct run_files *files);

/* Anybody's. The `workspace` of a result. */
struct json *run_files_describe_workspace(const struct run_files *files);

/* The parts of loading and unloading, for this folder alone. */
int inbound_stage(struct run_files *files, const struct json *specs,
                  const struct file_target *target, struct error *err);
int outbound_collect(struct run_files *files, const struct secrets *secrets, struct json *result,
                     struct error *err);
int outbound_move_large(struct run_files *files, const struct capture *output,
                        const struct secrets *secrets, struct json *result, struct error *err);
int revision_fetch(struct run_files *files, struct error *err);
int revision_store(struct run_files *files, const struct strings *scaffold,
                   const struct secrets *secrets, struct error *err);
