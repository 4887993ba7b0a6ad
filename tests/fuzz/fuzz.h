/* What the fuzz targets share. Each other file here is one target, and a program of its own. */
#pragma once

#include <stdint.h>

#include "shared/format/json.h"

/* The target. It aborts if `input` breaks one of its properties. */
void fuzz(struct slice input);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

/* Passes a parser's status on as whether it accepted. A refusal must have `code` and a message. */
bool fuzz_accepted(int status, const struct error *err, enum error_code code);

/* Takes the first line off `rest`, without its newline. */
struct slice fuzz_take_line(struct slice *rest);

/* Whether two trees are written alike in `style`. */
bool fuzz_same_json(const struct json *a, const struct json *b, enum json_style style);
/* What a tree is after it has been written and read again, which must work. */
struct json *fuzz_reread(const struct json *value, enum json_style style);

/* Whether a path is relative, normalised, and names something beneath where it starts. */
bool fuzz_path_stays_inside(const char *path);
