#include "worker/files/compressed.h"

#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define HEX "0123456789abcdef"
#define SHA1_BYTES ((size_t)20)
#define SHA256_BYTES ((size_t)32)

/* These are from gitformat-pack(5). */
#define PACK_HEADER_BYTES 12
#define OBJECT_HEADER_PEEK_BYTES 64
#define NUMBER_GOES_ON 0x80
#define TYPE_OF(first_byte) (((first_byte) >> 4) & 7)
#define TYPE_OFFSET_DELTA 6
#define TYPE_NAME_DELTA 7

/* If `file_name` names a git pack, gives the size of its object names; otherwise 0. */
static size_t name_bytes_of_pack(const char *file_name)
{
    const char *digits = text_after(file_name, "pack-");
    size_t count = digits ? strspn(digits, HEX) : 0;
    bool has_name = count == 2 * SHA1_BYTES || count == 2 * SHA256_BYTES;
    return has_name && text_equal(digits + count, ".pack") ? count / 2 : 0;
}

/* A loose object lies in a folder that is named after the first two digits of its name. */
static bool is_loose_object(const char *folder_name, const char *file_name)
{
    return text_is_hex(folder_name, 2) && (text_is_hex(file_name, 2 * SHA1_BYTES - 2) ||
                                           text_is_hex(file_name, 2 * SHA256_BYTES - 2));
}

size_t compressed_git_folder_size(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *objects = path_parent(folder);
    bool holds_objects = text_equal(path_last(folder), "pack")
                             ? name_bytes_of_pack(path_last(path)) > 0
                             : is_loose_object(path_last(folder), path_last(path));
    const char *last_slash = strrchr(objects, '/');
    return holds_objects && text_equal(last_slash, "/objects") ? (size_t)(last_slash - objects) : 0;
}

/* Appends up to `most` bytes from the start of the range. */
static int peek(const struct file_range *range, off_t most, struct buffer *out)
{
    off_t left = range->end - range->at;
    return fd_read_at(range->fd, range->at, (size_t)(left < most ? left : most), out);
}

static size_t skip_number(struct slice header, size_t at)
{
    while (at < header.size && (header.data[at] & NUMBER_GOES_ON))
        at++;
    return at + 1;
}

/* The header has an object's type and size, and for a delta also names its base. */
static size_t object_header_size(struct slice header, size_t name_bytes)
{
    size_t size = skip_number(header, 0);
    int type = TYPE_OF(header.data[0]);
    if (type == TYPE_OFFSET_DELTA)
        return skip_number(header, size);
    return type == TYPE_NAME_DELTA ? size + name_bytes : size;
}

/* A pack ends in a checksum that is as long as an object name. */
static int read_pack(struct file_range pack, size_t name_bytes, gzip_visitor *visit, void *context)
{
    pack.at += PACK_HEADER_BYTES;
    pack.end -= (off_t)name_bytes;
    int status = 1;
    while (status > 0 && pack.at < pack.end) {
        AUTO_BUFFER struct buffer header = { 0 };
        if (peek(&pack, OBJECT_HEADER_PEEK_BYTES, &header) < 0)
            return -1;
        pack.at += (off_t)object_header_size(buffer_slice(&header), name_bytes);
        status = gzip_read_stream(&pack, visit, context);
    }
    return status;
}

int compressed_read(const char *path, struct file_range content, gzip_visitor *visit, void *context)
{
    size_t name_bytes = name_bytes_of_pack(path_last(path));
    if (name_bytes > 0)
        return read_pack(content, name_bytes, visit, context);

    AUTO_BUFFER struct buffer start = { 0 };
    if (peek(&content, sizeof GZIP_MAGIC - 1, &start) < 0)
        return -1;
    int status =
        slice_starts_with(buffer_slice(&start), GZIP_MAGIC) || compressed_git_folder_size(path) > 0;
    while (status > 0 && content.at < content.end) /* A gzip may have several members. */
        status = gzip_read_stream(&content, visit, context);
    return status;
}
