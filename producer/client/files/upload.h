/* Sends files and folders of this machine to the blob store. Everything here blocks, and holds only
 * a few chunks of a file in memory. */
#pragma once

#include "producer/client/files/blob_client.h"

/* What is to be sent. Every member is borrowed. */
struct upload {
    int fd; /* An open folder, or a regular file, which is sent from its current offset. */
    const char *name; /* For messages, and the default name in a workspace. "-" if it has none. */
    struct strings excluded; /* Globs for what to leave out of a folder. */
    bool with_credentials; /* Also sends those of a folder's files that usually hold credentials. */
};

bool upload_is_folder(int fd);
/* The bytes that are left of a file. */
int64_t upload_size(int fd);

int upload_file(struct blob_client *blobs, int fd, const char *name,
                struct blob_store_item *ret_item, struct error *err);
/* Gives the digest of the folder's listing, and the size of its files. Refuses a link that would
 * leave the workspace once the folder lies at `path`. */
int upload_folder(struct blob_client *blobs, const struct upload *upload, const char *path,
                  struct blob_store_item *ret_item, struct error *err);

/* Adds an item to a request's `files` that puts the upload at `path`. If `path` is NULL, or ends in
 * a "/", the upload keeps its own name. A small file goes into the request itself. */
int upload_into(struct blob_client *blobs, const struct upload *upload, const char *path,
                struct json *files, struct error *err);
