/* The `tool` of a request: one of six, as schemas/tools.json describes them to a language model. No
 * I/O happens here. */
#pragma once

#include "shared/format/shape.h"

enum tool {
    TOOL_SHELL,
    TOOL_RUN_PYTHON,
    TOOL_WRITE_FILE,
    TOOL_READ_FILE,
    TOOL_LIST_FILES,
    TOOL_PATCH_FILE,
};

extern const struct shape tool_members[];

/* Takes a value that has its shape. Checks its arguments and fills in their defaults, after parsing
 * them if they came as text, as some models' do. */
void tool_review(struct json *call, struct problems *problems);

/* These take a call that has passed tool_review(). */
enum tool tool_of(const struct json *call);
/* The file or folder that it works on, normalised and relative to the workspace. NULL if the path
 * leaves the workspace. The caller frees it. */
char *tool_path(const struct json *call);
