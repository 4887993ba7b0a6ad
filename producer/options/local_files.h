/* The files of this machine that a command line names. "-" is standard input or standard output. */
#pragma once

#include "producer/client/files/target.h"
#include "producer/client/files/upload.h"
#include "shared/settings/settings.h"

#define UPLOAD_SETTINGS SETTING_EXCLUDE, SETTING_WITH_CREDENTIALS

#define SPOOLED_BYTES_MAX (4096 * MIB)

/* Opens a file or a folder for an upload. What cannot be read twice, such as a pipe, is first
 * copied to a temporary file, up to `pipe_limit` bytes. Gives the descriptor. Blocks. */
int local_file_open(const char *name, size_t pipe_limit, struct error *err);
/* Describes that descriptor, with what --exclude and --with-credentials say. Borrows all three. */
struct upload upload_from_flags(const struct settings *settings, int fd, const char *name);

struct destination destination_named(const char *name);

/* For a folder, "-" is only a name. */
struct destination destination_folder(const char *path);
