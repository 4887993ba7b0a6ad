/* Patterns for paths: * and ? within a name, ** for any depth, [a-z], [!a] or [^a], {a,b}, and a
 * backslash to escape. Names that start with a dot match like any other. No I/O happens here.
 *
 * fnmatch() does not fit: it knows UTF-8 only through a locale's files, and globs are also matched
 * inside containers, whose images need not have those. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

#define GLOB_BYTES_MAX 512
#define GLOB_NAMES_MAX 63
/* Of all the patterns of a request, once their braces are expanded. */
#define GLOBS_MAX 128

/* Bits. */
enum glob_fit {
    GLOB_MATCHES = 1,
    GLOB_LEADS_ON = 2, /* Something beneath the path could match. */
};

/* Adds the patterns without braces that `pattern` stands for, each normalised and relative. Fails
 * with ERR_MALFORMED for one that is malformed, leaves its folder, or is past the limits. */
int glob_expand(const char *pattern, struct strings *patterns, struct error *err);

/* `pattern` is one of those. The time is bounded by the product of the two lengths. */
unsigned glob_fit(const char *pattern, const char *path);
