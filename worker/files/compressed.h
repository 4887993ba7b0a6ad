/* The content of compressed files that everyday commands leave in a workspace: those of gzip, and
 * the objects of a git repository, loose or in a pack. */
#pragma once

#include "shared/format/gzip.h"

/* The size of the path of the git folder whose objects the file at `path` holds, or 0. */
size_t compressed_git_folder_size(const char *path);

/* Passes on what such a file holds, as far as it is sound, and nothing of any other file. An
 * object that git keeps as a difference from another comes as that difference. Blocks. Gives -1,
 * with errno, if the file cannot be read. */
int compressed_read(const char *path, struct file_range content, gzip_visitor *visit,
                    void *context);
