/* Steps that move files in and out. They run confined like any other, in their step's directory,
 * while no process of the run is left, or all are stopped. protocol.h says what each takes and
 * prints. */
#pragma once

#include "worker/sandbox/protocol.h"

/* Does the work of a step that is not a command, and gives its exit status. A failure is explained
 * on standard error. `touched` names all at the workspace's top that the run may have changed, or
 * is NULL if that is not known. */
int helper_main(const struct step_spec *step, const struct strings *touched);

int helper_put(struct error *err);
int helper_unpack(struct error *err);
int helper_gather(const struct strings *argv, struct error *err);
int helper_snapshot(const struct strings *argv, const struct strings *touched, struct error *err);
int helper_tool(const struct strings *argv, struct error *err);

/* Opens a new file in the place of any file or link at `path`. Leaves the cause in errno. */
int helper_create(const char *path);

/* Gives where `path`, which need not exist, leads once its links are resolved: relative to the
 * working directory, and never out of it. */
int helper_resolve(const char *path, char **ret_path, struct error *err);
