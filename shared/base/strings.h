/* A list of owned strings, laid out as execve() wants it. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shared/base/memory.h"

struct strings {
    char **items; /* NULL, or `count` strings and a NULL. */
    size_t count;
};

#define AUTO_STRINGS DONE(strings_done)

void strings_add(struct strings *list, const char *text);
void strings_add_owned(struct strings *list, char *text);
void strings_add_all(struct strings *list, const struct strings *others);

/* Adds the parts of `text` between separators, without their outer spaces. Skips empty parts. */
void strings_add_split(struct strings *list, const char *text, char separator);

/* Treats the list as an environment: adds or replaces NAME=value. */
void strings_set_variable(struct strings *list, const char *name, const char *value);
void strings_set_variables(struct strings *list, const struct strings *variables);
const char *strings_variable(const struct strings *list, const char *name);

bool strings_contain(const struct strings *list, const char *text);
void strings_sort(struct strings *list);

/* The bytes that the strings take, each with its NUL. */
size_t strings_bytes(const struct strings *list);
char *strings_join(const struct strings *list, const char *separator);
void strings_done(struct strings *list);
