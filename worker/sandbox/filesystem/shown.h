/* The folders of the host that every run sees, read-only and as they are. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

/* This folder is mounted instead of copied, so that its links keep matching /usr. */
#define ETC_ALTERNATIVES "/etc/alternatives"

/* Adds what packages generate outside /usr and /etc, and then the paths of --show-path. None of
 * those may hold or lie in `state_path`, which may be NULL. Fails with ERR_USAGE. */
int shown_find(const struct strings *given, const char *state_path, struct strings *shown,
               struct error *err);
/* Adds the folders outside /usr that a Python interpreter needs. Fails with ERR_USAGE. */
int shown_find_python(const char *python, struct strings *prefixes, struct error *err);

/* Whether a path without links lies in /usr, /bin, /sbin, /lib* or one of `shown`. */
bool shown_includes(const struct strings *shown, const char *real_path);
