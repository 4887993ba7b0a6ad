#include "worker/sandbox/scratch.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define PREFIX "runfleet-"

bool scratch_is_name(const char *name)
{
    return text_is_hex(text_after(name, PREFIX), sizeof(struct token) - 1);
}

static void sweep(int parent_fd, scratch_remover *remove)
{
    AUTO_STRINGS struct strings names = { 0 };
    folder_list(parent_fd, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (!scratch_is_name(names.items[i]))
            continue;
        AUTO_CLOSE int fd = folder_open(parent_fd, names.items[i]);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove(parent_fd, names.items[i]);
    }
}

int scratch_make(int parent_fd, mode_t mode, scratch_remover *remove, struct scratch *ret_scratch)
{
    sweep(parent_fd, remove);

    /* Until it is locked, another process's sweep may take it for abandoned. */
    for (;;) {
        struct scratch scratch;
        snprintf(scratch.name, sizeof scratch.name, PREFIX "%s", token_new().text);
        if (mkdirat(parent_fd, scratch.name, mode) < 0)
            return -1;
        AUTO_CLOSE int fd = folder_open(parent_fd, scratch.name);
        if (fd >= 0 && flock(fd, LOCK_SH) == 0 &&
            faccessat(parent_fd, scratch.name, F_OK, 0) == 0) {
            scratch.fd = fd_take(&fd);
            *ret_scratch = scratch;
            return 0;
        }
        if (errno != ENOENT)
            return -1;
    }
}
