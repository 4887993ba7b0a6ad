/* What one run sees of the host: its unit's files, and the folders that it was granted. The keeper
 * clones each as a detached mount, and the run's init attaches it. */
#pragma once

#include "worker/sandbox/filesystem/root.h"
#include "worker/sandbox/filesystem/source.h"

struct attached {
    struct source source;
    int fd;
};

struct attachments {
    int tree_fd;         /* -1 if the workspace starts empty. */
    bool tree_is_theirs; /* The run owns the files, so an overlay can make them writable. */
    struct attached *mounts;
    size_t mount_count;
    struct strings mount_points; /* Made in the slot's root tree for this run. */
};

/* Where attachments come from, and for whom. */
struct attachment_sources {
    struct source_rules rules;
    struct identity *identity;
    const struct root *root;
};

/* Call attachments_close() even after a failure. */
int attachments_open(const struct attachment_sources *sources, const struct sandbox_spec *spec,
                     struct attachments *attachments, struct error *err);
void attachments_close(struct attachments *attachments, const struct root *root);

/* Makes a place beneath `top_fd` for `mount_fd`, following no link, and opens it. Leaves the cause
 * in errno. */
int attachment_make_point(int top_fd, const char *target, int mount_fd);
