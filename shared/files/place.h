/* Writing entries beneath a folder. It blocks, and follows no link. A file or a link takes the
 * place of an earlier one, and never that of a folder. Every error here is ERR_SYSTEM. */
#pragma once

#include <time.h>

#include "shared/base/strings.h"
#include "shared/files/entry.h"

struct placement {
    int top_fd; /* Borrowed. */
    /* Entries without a time get this one, so that `make` sees no order among them. Compiled files
     * get the nanosecond before, so that it makes them anew. */
    struct timespec now;
    struct strings folders; /* "MODE PATH" of those that would refuse their own content. */
    char *parent;           /* Of the last entry, as the next is mostly beside it. */
    int parent_fd;
};

struct placement placement_new(int top_fd);
/* Gives the folders their modes. */
int placement_finish(struct placement *placement, struct error *err);
void placement_done(struct placement *placement);

/* The folder that holds `path`, made if it is missing. The placement keeps the descriptor. */
int place_parent(struct placement *placement, const char *path, struct error *err);

/* Makes a folder or a link. */
int place_entry(struct placement *placement, const struct entry *entry, struct error *err);
/* Makes an empty file. The caller fills it, calls place_seal(), and closes it. */
int place_file(struct placement *placement, const struct entry *entry, struct error *err);
int place_seal(const struct placement *placement, const struct entry *entry, int fd,
               struct error *err);
