/* Files on their way into or out of a sandbox, as one stream: entries, each file followed by its
 * `size` bytes, and last an ENTRY_END. It is never stored, and never held in memory. Everything
 * here blocks. */
#pragma once

#include "shared/files/walk.h"

/* The note of the ENTRY_END of a stream whose writer stopped at a limit. */
#define ENTRY_STREAM_AT_LIMIT "limit"

/* Adds an entry, and for a file its content, which is read from `content_fd`. */
int entry_stream_add(FILE *out, const struct entry *entry, int content_fd, struct error *err);
/* A walk_visitor whose context is the stream. */
enum walk_answer entry_stream_add_visited(const struct entry *entry, int parent_fd,
                                          const char *name, void *out, struct error *err);
/* Adds the end, whose `note` may be NULL, and flushes. */
int entry_stream_end(FILE *out, const char *note, struct error *err);

/* Gives 1 with an entry, or 0 with the ENTRY_END. The caller then takes a file's content. */
int entry_stream_next(FILE *in, struct entry *entry, struct error *err);
int entry_stream_copy_content(FILE *in, const struct entry *entry, int to_fd, struct error *err);
