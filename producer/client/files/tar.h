/* Writes a tar in POSIX's pax format as a stream, through libarchive. Everything here blocks. */
#pragma once

#include "producer/client/files/target.h"
#include "shared/files/entry.h"

struct tar;

/* Borrows `target`, which is open. */
int tar_new(struct target *target, struct tar **ret_tar, struct error *err);
/* A file's content follows its entry, in as many pieces as the caller likes. */
int tar_add_entry(struct tar *tar, const struct entry *entry, int64_t modified_seconds,
                  struct error *err);
int tar_add_content(struct tar *tar, struct slice piece, struct error *err);
int tar_finish(struct tar *tar, struct error *err);
/* Writes nothing, so a tar that is not finished has no end mark, and does not pass for whole. */
void tar_free(struct tar *tar);
