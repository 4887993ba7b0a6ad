/* Files and folders of this machine, on their way into the blob store. Everything here blocks, and
 * holds only a few chunks of a file in memory. */
#pragma once

#include "producer/client/files/blob_client.h"

#define UPLOAD_SETTINGS SETTING_EXCLUDE, SETTING_WITH_CREDENTIALS
#define SPOOLED_BYTES_MAX (4096 * MIB)

/* Opens a file or a folder that the user has named, or standard input for "-". What cannot be read
 * twice, such as a pipe, is first copied to a temporary file, and refused past `pipe_limit` bytes.
 * Gives the descriptor. */
int upload_open(const char *name, size_t pipe_limit, struct error *err);
bool upload_is_folder(int fd);
/* The bytes that are left of a file. */
int64_t upload_size(int fd);

/* Both take what upload_open() gave for `name`. */
int upload_file(struct blob_client *blobs, int fd, const char *name,
                struct blob_store_item *ret_item, struct error *err);
/* Gives the digest of the folder's listing, and the size of its files. Refuses a link that would
 * leave the workspace once the folder lies at `path`. */
int upload_folder(struct blob_client *blobs, int fd, const char *name, const char *path,
                  struct blob_store_item *ret_item, struct error *err);

/* Adds to a request's `files` what puts `name` at `path`. If that is NULL, or ends in a "/", it
 * keeps its own name. A small file goes into the request itself. */
int upload_into(struct blob_client *blobs, const char *name, const char *path, struct json *files,
                struct error *err);
