#include "shared/base/buffer.h"

#include <stdlib.h>
#include <string.h>

struct slice slice_of(const char *text)
{
    return (struct slice){ text, text ? strlen(text) : 0 };
}

bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool slice_starts_with(struct slice slice, const char *prefix)
{
    size_t size = strlen(prefix);
    return slice.size >= size && (size == 0 || memcmp(slice.data, prefix, size) == 0);
}

struct slice slice_from(struct slice slice, size_t start)
{
    return (struct slice){ slice.data + start, slice.size - start };
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t grown = buffer->capacity + buffer->capacity / 2 + 64;
        buffer->capacity = needed > grown ? needed : grown;
        buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer_commit(buffer, size);
}

void buffer_add_slice(struct buffer *buffer, struct slice slice)
{
    buffer_add(buffer, slice.data, slice.size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_char(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer_commit(buffer, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = string_vformat(format, arguments);
    va_end(arguments);
    buffer_add_text(buffer, text);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_truncate(buffer, buffer->size - size);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){ buffer_text(buffer), buffer->size };
}

char *buffer_take_text(struct buffer *buffer)
{
    buffer_reserve(buffer, 0);
    return buffer_take(buffer).data;
}

struct buffer buffer_take(struct buffer *buffer)
{
    struct buffer taken = *buffer;
    *buffer = (struct buffer){ 0 };
    return taken;
}

void buffer_done(struct buffer *buffer)
{
    free(buffer_take(buffer).data);
}
