#include "shared/format/schema/uri.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/buffer.h"

/* Each part keeps its delimiter, so one that is absent is empty. */
struct uri {
    struct slice scheme;
    struct slice authority;
    struct slice path;
    struct slice query;
};

static struct slice take(const char **text, size_t size)
{
    *text += size;
    return (struct slice){ *text - size, size };
}

static struct uri split(const char *text)
{
    struct uri uri;
    size_t word = strcspn(text, ":/?#");
    uri.scheme = take(&text, text[word] == ':' ? word + 1 : 0);
    uri.authority = take(&text, strncmp(text, "//", 2) == 0 ? 2 + strcspn(text + 2, "/?#") : 0);
    uri.path = take(&text, strcspn(text, "?#"));
    uri.query = take(&text, strcspn(text, "#"));
    return uri;
}

/* The length of `path` up to and including its last slash. */
static size_t folder_size(struct slice path)
{
    while (path.size > 0 && path.data[path.size - 1] != '/')
        path.size--;
    return path.size;
}

static void add_without_dot_segments(struct buffer *out, const char *path)
{
    if (*path == '/')
        buffer_add_char(out, *path++);
    size_t root = out->size;

    while (*path) {
        struct slice segment = take(&path, strcspn(path, "/"));
        struct slice slash = take(&path, *path == '/');
        if (slice_equal(segment, slice_of(".."))) {
            if (out->size > root) {
                struct slice parent = { out->data + root, out->size - root - 1 };
                buffer_truncate(out, root + folder_size(parent));
            }
        } else if (!slice_equal(segment, slice_of("."))) {
            buffer_add_slice(out, segment);
            buffer_add_slice(out, slash);
        }
    }
}

char *uri_resolve(const char *base, const char *reference)
{
    struct uri from = split(base), to = split(reference);
    AUTO_BUFFER struct buffer path = { 0 };

    if (to.scheme.size == 0 && to.authority.size == 0) {
        to.authority = from.authority;
        if (to.path.size == 0) {
            to.path = from.path;
            to.query = to.query.size > 0 ? to.query : from.query;
        } else if (to.path.data[0] != '/') {
            bool only_host = from.authority.size > 0 && from.path.size == 0;
            buffer_add(&path, only_host ? "/" : from.path.data,
                       only_host ? 1 : folder_size(from.path));
        }
    }
    buffer_add_slice(&path, to.path);

    struct buffer out = { 0 };
    buffer_add_slice(&out, to.scheme.size > 0 ? to.scheme : from.scheme);
    buffer_add_slice(&out, to.authority);
    add_without_dot_segments(&out, buffer_text(&path));
    buffer_add_slice(&out, to.query);
    return buffer_take_text(&out);
}

char *uri_fragment(const char *reference)
{
    struct buffer out = { 0 };
    const char *mark = strchr(reference, '#');

    for (const char *at = mark ? mark + 1 : ""; *at; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            byte = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
            at += 2;
        }
        if (byte == '\0')
            buffer_add_text(&out, "\xC0\x80");
        else
            buffer_add_char(&out, byte);
    }
    return buffer_take_text(&out);
}
