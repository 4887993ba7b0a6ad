/* The parts of a plan that move files. No I/O happens here. */
#pragma once

#include "shared/base/map.h"
#include "shared/record/files.h"
#include "worker/plan/compile.h"

/* What has been fetched for a run, and where its files are to go. */
struct staged_files {
    int incoming_fd, gathered_fd, snapshot_fd; /* Each is -1 if the run has no such step. */
    char *workspace_tree;                      /* As a sandbox_spec names trees, or NULL. */
    char *read_only_tree;      /* Each read-only file, under its index in `files`. */
    struct strings unit_names; /* At the top of a unit that runs on a workspace. */
    struct map folders;        /* The folders that `incoming_fd` names. */
    const struct collect_spec *collect;
};

#define STAGED_FILES_NONE                                                                          \
    ((struct staged_files){ .incoming_fd = -1, .gathered_fd = -1, .snapshot_fd = -1 })

/* The most that a sandbox may write to `gathered_fd`, and to `snapshot_fd`. */
int64_t files_gathered_limit(const struct collect_spec *collect);
int64_t files_snapshot_limit(const struct policy *policy);

/* Where the host's file with that index in `files` is copied from. The caller frees it. */
char *files_host_mount_point(size_t index);

/* Call files_compile_in() before all other steps and mounts are added, and the other after. */
int files_compile_in(const struct plan_spec *spec, struct plan *plan, struct error *err);
int files_compile_out(const struct plan_spec *spec, struct plan *plan, struct error *err);

/* Notes that the plan makes this folder for its own needs, so that it is not saved while empty. */
void files_add_scaffold(struct plan *plan, const char *folder);
