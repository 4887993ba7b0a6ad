/* The content of compressed files that everyday commands leave in a workspace: those of gzip, and
 * the objects of a git repository, loose or in a pack. */
#pragma once

#include "shared/format/gzip.h"

/* If `path` is a file of git objects, gives the length of its git folder's path; otherwise 0. */
size_t compressed_git_folder_size(const char *path);

/* Passes the decompressed content to `visit`, up to any damage. Other kinds of file give nothing.
 * An object that git stores as a delta comes as that delta. Blocks. Gives -1, with errno, if the
 * file cannot be read. */
int compressed_read(const char *path, struct file_range content, gzip_visitor *visit,
                    void *context);
