/* The files of one attempt of a run: those that go in, those that come out, and its workspace. */
#pragma once

#include "shared/record/files.h"
#include "worker/core/ports.h"
#include "worker/files/contents.h"
#include "worker/files/receiver.h"
#include "worker/plan/files.h"
#include "worker/plan/secrets.h"

/* A folder in the store, which the tree cache keeps while the run holds it. */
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
    struct receiver *gathered, *snapshot; /* They read what the sandbox writes to `staged`. */
    struct held_folder read_only;
    size_t staged_bytes; /* What the request's `specs` take in the store. */
    struct collect_spec collect;

    struct lease lease; /* `lease.name` is NULL unless the run has a workspace. */
    bool is_pinned;
    struct held_folder copy; /* This worker's copy of the workspace. */
    enum keeping_role keeping;
    struct held_folder
        base; /* What a kept sandbox starts from, as `copy` changes with each save. */
    struct digest unit_tree; /* Of a unit whose files lie over the workspace's, or "". */
    struct listing before, after;
    struct workspace next_head; /* Absent unless there is something to commit. */
    int64_t fetched_bytes, uploaded_bytes;
    bool is_stored; /* The run's changes are in the blob store, and await only the commit. */
    /* The first few paths whose changes are not saved because they hold a secret. Redacted. */
    struct strings left_out;
    int64_t left_out_count;
};

/* For the loop's thread; these never block. `workspace` may be NULL. */
struct run_files *run_files_new(struct transfers *transfers, const struct policy *policy,
                                const char *workspace);
void run_files_free(struct run_files *files);
/* Reserves the run's folders. Call it before run_files_load(), and after any lease is acquired. */
void run_files_make_room(struct run_files *files, enum keeping_role keeping);
/* Moves the folders that a kept sandbox mounts to what it gives, which is only for
 * run_files_free(). */
struct run_files *run_files_keep(struct run_files *files);
/* Makes the run's save follow `head`, which another run in its sandbox may have committed. */
void run_files_rebase(struct run_files *files, const struct workspace *head);
/* Removes this worker's copy of the workspace, which the blob store has too. */
void run_files_drop_copy(struct run_files *files);

/* The next three block, so they are for a pool. After ERR_UNREACHABLE they may be called again.
 *
 * Fetches the request's input, files and workspace, and fills in `staged`, unless it fails. */
int run_files_load(struct run_files *files, struct request *request,
                   const struct file_target *target, struct error *err);
/* Stores what the run has left, and adds it to the result. A failure goes into the result too,
 * except that ERR_UNREACHABLE is returned if the caller `may_retry`. */
int run_files_unload(struct run_files *files, const struct plan *plan,
                     const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                     struct json *result, struct error *err);
/* Brings this worker's copy up to `next_head`, once that is committed. */
void run_files_update_copy(struct run_files *files);

/* Gives the `workspace` field of a result. Any thread may call it. */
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
