/* ECMA-262 regular expressions whose every move is paid for. Texts are strings from JSON trees. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"

#define PATTERN_MEMORY_MAX_MIB 128

/* Never changes, so threads may share it. */
struct pattern;
/* The working memory of one thread's searches. */
struct matcher;

enum match {
    MATCH_NONE,
    MATCH_FOUND,
    MATCH_OUT_OF_STEPS,
    MATCH_OUT_OF_MEMORY,
};

/* Fails with ERR_MALFORMED, and a message that is only the cause. */
int pattern_compile(const char *source, struct pattern **ret_pattern, struct error *err);
void pattern_free(struct pattern *pattern);

/* Searches take what they spend from *steps_left, and give up once that is negative. */
struct matcher *matcher_new(int64_t *steps_left);
void matcher_free(struct matcher *matcher);

/* Looks for the pattern anywhere in `text`. */
enum match matcher_search(struct matcher *matcher, const struct pattern *pattern, const char *text);
