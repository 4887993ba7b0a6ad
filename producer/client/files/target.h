/* A file that is being written on this machine. It takes the place of an older one only once it is
 * whole. Everything here blocks. */
#pragma once

#include "producer/client/files/fd_writer.h"
#include "shared/base/error.h"

/* Where a download goes: to a path that the user has named, or else to an open descriptor. */
struct destination {
    const char *path;    /* A device, a pipe or a link is written through. NULL chooses `fd`. */
    int fd;              /* Borrowed. */
    unsigned usual_mode; /* For a new file that has no mode of its own. */
};

/* Zeroed, it is not open. */
struct target {
    struct fd_writer writer; /* Takes the content. */
    char *name;
    int folder_fd;
    char *temporary_name; /* Within that folder. NULL if the file is written in place. */
    bool is_nameless;     /* The file gets its temporary name only once it is whole. */
};

#define AUTO_TARGET DONE(target_done)

int target_open(const struct destination *destination, struct target *target, struct error *err);
/* For a path that came from elsewhere, in the folder that holds it. It follows no link. */
int target_open_in(int folder_fd, const char *path, struct target *target, struct error *err);

int target_write(struct target *target, struct slice bytes, struct error *err);
int target_commit(struct target *target, unsigned mode, struct error *err);
/* Removes what is not committed. */
void target_done(struct target *target);

/* Opens a folder that the user has named, and makes it if it is missing. Gives the descriptor. */
int target_open_folder(const char *path, struct error *err);
