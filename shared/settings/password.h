/* A password in a file of its own, as secret stores and editors write it. */
#pragma once

#include "shared/base/error.h"

#define PASSWORD_BYTES_MAX (16 * KIB)

/* Gives its one line, without a byte order mark or the line's end, for the caller to free. Spaces
 * count. Fails with ERR_USAGE, and never quotes the file. */
int password_read(const char *path, char **ret_password, struct error *err);
/* For a message that quotes what a user typed: `://USER:PASSWORD@` becomes `://USER:*@`. */
void password_hide_in_urls(char *text);
