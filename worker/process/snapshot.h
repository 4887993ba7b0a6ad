/* A snapshot is a file in memory with all that one reading of the config has found. One process
 * writes it, and the worker then reads its files from there, whatever their owners and modes. */
#pragma once

#include "shared/base/file.h"
#include "shared/base/map.h"

enum snapshot_kind {
    SNAPSHOT_FILE = 'f',      /* Named by its path. */
    SNAPSHOT_REAL_PATH = 'r', /* Likewise. */
    SNAPSHOT_PACK = 'p',      /* A unit's files, named by their digest. */
    SNAPSHOT_NOTE = 'n',
};

/* The caller sets `fd`, and zeroes the rest. */
struct snapshot_writer {
    int fd;
    int failure; /* The errno of the first write that failed, or 0. */
    struct file_proxy proxy;
};

void snapshot_add(struct snapshot_writer *writer, enum snapshot_kind kind, const char *name,
                  struct slice content);
/* Until file_use_proxy(NULL), each file that this thread reads is added too. */
void snapshot_record_files(struct snapshot_writer *writer);

/* Zeroed, it is empty. */
struct snapshot {
    struct slice bytes;
    struct map entries; /* By kind and name. */
    struct file_proxy proxy;
};

int snapshot_open(int fd, struct snapshot *snapshot, struct error *err);
void snapshot_done(struct snapshot *snapshot);
/* The content lasts as long as the snapshot, and a NUL follows it. Its `data` is NULL if there is
 * no such entry. Of several with one name, the first counts. */
struct slice snapshot_get(const struct snapshot *snapshot, enum snapshot_kind kind,
                          const char *name);
/* Until file_use_proxy(NULL), this thread reads its files from the snapshot. */
void snapshot_replay_files(struct snapshot *snapshot);
