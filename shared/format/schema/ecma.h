/* Rewrites an ECMA-262 regular expression so that PCRE2, with the options that pattern.c gives it,
 * reads it as JavaScript does under the `u` flag. Errors of syntax are left for PCRE2 to find. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* `source` is a string from a JSON tree. *ret_longest_repeat is the largest N in any {N} or {N,M}.
 * Fails with ERR_MALFORMED for syntax of PCRE2's own that would defeat the rewriting. */
int ecma_translate(const char *source, struct buffer *out, size_t *ret_longest_repeat,
                   struct error *err);
