/* A password in a file of its own, as secret stores and editors write it. */
#pragma once

#include "shared/base/error.h"

#define PASSWORD_BYTES_MAX (16 * KIB)

/* Gives the file's one line, for the caller to free. A byte order mark and the line's end are
 * dropped, and spaces count. A file without a mark gives its own bytes, which must be UTF-8. Fails
 * with ERR_USAGE, and never quotes the file. */
int password_read(const char *path, char **ret_password, struct error *err);
/* For a message that quotes what a user typed: `://USER:PASSWORD@` becomes `://USER:*@`. */
void password_hide_in_urls(char *text);
