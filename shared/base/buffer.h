/* Runs of bytes: a slice borrows them, a buffer owns them and grows. Both may hold NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shared/base/memory.h"

struct slice {
    const char *data;
    size_t size;
};

/* A zeroed buffer is empty. */
struct buffer {
    char *data; /* NULL, or `size` bytes and a NUL. */
    size_t size;
    size_t capacity;
};

#define AUTO_BUFFER DONE(buffer_done)

/* NULL gives an empty slice whose `data` is NULL. */
struct slice slice_of(const char *text);
bool slice_equal(struct slice a, struct slice b);
bool slice_starts_with(struct slice slice, const char *prefix);
struct slice slice_from(struct slice slice, size_t start);

/* Makes room for `size` more bytes and returns where they go; buffer_commit() keeps them. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_slice(struct buffer *buffer, struct slice slice);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

void buffer_truncate(struct buffer *buffer, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);

/* These never give NULL, and stay valid until the buffer changes. */
const char *buffer_text(const struct buffer *buffer);
struct slice buffer_slice(const struct buffer *buffer);

/* Hands the bytes over as a string, and leaves the buffer empty. */
char *buffer_take_text(struct buffer *buffer);
struct buffer buffer_take(struct buffer *buffer);
void buffer_done(struct buffer *buffer);
