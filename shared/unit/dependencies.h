/* A manifest's `dependencies`, as pip takes them. No I/O happens here. */
#pragma once

#include "shared/files/tree.h"
#include "shared/format/json.h"
#include "shared/format/problems.h"

/* Adds a problem for each that pip would misread, or whose source is not among `files`. */
void dependencies_review(const struct json *dependencies, const struct tree *files,
                         const char *manifest_path, struct problems *problems);

/* Adds the last arguments of a `pip install` that runs at the top of the unit's files. */
void dependencies_add_arguments(const struct json *dependencies, struct strings *argv);
