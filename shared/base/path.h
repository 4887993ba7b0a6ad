/* Paths as text. Nothing here touches a file system. */
#pragma once

#include <stdbool.h>

/* Drops empty and "." components. Returns NULL for a path with a ".." component, whose meaning
 * depends on links. An empty relative path becomes ".". */
char *path_normalise(const char *path);

/* The rest of `path` if it is `folder` (then "") or lies in it, else NULL. Both are normalised. */
const char *path_within(const char *path, const char *folder);

/* `name` inside `folder`, where "" and "." stand for no component. */
char *path_join(const char *folder, const char *name);

/* All but the last component: "." or "/" if there is no more. */
char *path_parent(const char *path);
const char *path_last(const char *path);
