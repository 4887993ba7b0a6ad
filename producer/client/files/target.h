/* A file that is being written on this machine. It takes the place of an older one only once it is
 * whole. Everything here blocks. */
#pragma once

#include "producer/client/files/fd_writer.h"
#include "shared/base/error.h"

/* Zeroed, it is not open. */
struct target {
    struct fd_writer writer; /* Takes the content. */
    char *name;
    int folder_fd;
    char
        *temporary_name; /* Its name in that folder meanwhile, or NULL if it is written in place. */
    bool is_nameless;    /* It gets even that name only once it is whole. */
};

#define AUTO_TARGET DONE(target_done)

/* For a path that the user has named. "-" is standard output; and a device, a pipe or a link is
 * written through. */
int target_open(const char *path, struct target *target, struct error *err);
/* For a path that came from elsewhere, in the folder that holds it. It follows no link. */
int target_open_in(int folder_fd, const char *path, struct target *target, struct error *err);

int target_write(struct target *target, struct slice bytes, struct error *err);
int target_commit(struct target *target, unsigned mode, struct error *err);
/* Removes what is not committed. */
void target_done(struct target *target);

/* The mode of a new file that has none of its own. */
unsigned target_usual_mode(void);
/* Opens a folder that the user has named, and makes it if it is missing. Gives the descriptor. */
int target_open_folder(const char *path, struct error *err);
