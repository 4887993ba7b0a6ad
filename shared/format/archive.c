/* Two readers in a row: one decompresses, and one finds the members in what that gives. A single
 * reader could do both, but would expand headers without measure, and stop at the last member
 * without seeing whether the compressed stream is whole. */
#include "shared/format/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/gzip.h"

/* What a tar may hold beside contents: for each entry, and once for the padding at its end. */
#define HEADER_BYTES (16 * KIB)
#define PADDING_BYTES MIB
#define SHOWN_NAME_BYTES 200

/* A member's substance, kept because a hard link may ask for it again. */
struct body {
    enum member_kind kind;
    bool executable;
    struct buffer content;
};

struct unpacker {
    struct archive_limits limits;
    archive_visitor *visit;
    void *context;

    struct archive *stream;
    size_t stream_bytes_left;
    bool stream_too_long;

    struct archive *members;
    size_t entries;
    size_t content_bytes;
    struct map bodies; /* By path. */
};

static void body_free(void *pointer)
{
    struct body *body = pointer;
    if (body)
        buffer_done(&body->content);
    free(body);
}
DEFINE_AUTO(struct body *, body_free)

static void unpacker_done(struct unpacker *unpacker)
{
    archive_read_free(unpacker->members);
    archive_read_free(unpacker->stream);
    map_clear(&unpacker->bodies, body_free);
}

#define AUTO_UNPACKER DONE(unpacker_done)

static int fail_as_too_large(const struct unpacker *unpacker, struct error *err)
{
    return error_set(err, ERR_MALFORMED,
                     "the archive unpacks to more than %zu bytes; leave large files out of it",
                     unpacker->limits.bytes);
}

static int fail_as_damaged(const char *cause, struct error *err)
{
    AUTO_BUFFER struct buffer shown = { 0 };
    text_add_printable(&shown, text_trim(slice_of(cause ? cause : "unreadable data")));
    return error_set(err, ERR_MALFORMED,
                     "the archive is damaged, cut short, or neither a tar nor a zip (%s); "
                     "make or copy it again",
                     buffer_text(&shown));
}

static int fail_to_read(const struct unpacker *unpacker, struct error *err)
{
    if (unpacker->stream_too_long)
        return fail_as_too_large(unpacker, err);
    const char *cause = archive_error_string(unpacker->stream);
    return fail_as_damaged(cause ? cause : archive_error_string(unpacker->members), err);
}

/* Gives the next run of decompressed bytes: its size, 0 at the end, or -1. */
static la_ssize_t read_stream(struct archive *reader, void *context, const void **ret_bytes)
{
    (void)reader;
    struct unpacker *unpacker = context;
    size_t size = 0;
    la_int64_t offset;
    int status = archive_read_data_block(unpacker->stream, ret_bytes, &size, &offset);
    if (status != ARCHIVE_OK)
        return status == ARCHIVE_EOF ? 0 : -1;
    if (size > unpacker->stream_bytes_left) {
        unpacker->stream_too_long = true;
        return -1;
    }
    unpacker->stream_bytes_left -= size;
    return (la_ssize_t)size;
}

static size_t stream_limit(const struct archive_limits *limits)
{
    size_t bytes;
    if (__builtin_mul_overflow(limits->entries, HEADER_BYTES, &bytes) ||
        __builtin_add_overflow(bytes, PADDING_BYTES, &bytes) ||
        __builtin_add_overflow(bytes, limits->bytes, &bytes))
        return SIZE_MAX;
    return bytes;
}

static bool is_compressed(const struct unpacker *unpacker)
{
    return archive_filter_code(unpacker->stream, 0) != ARCHIVE_FILTER_NONE;
}

static bool is_zip(const struct unpacker *unpacker)
{
    return (archive_format(unpacker->members) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
}

static int open_readers(struct unpacker *unpacker, struct slice archive, struct error *err)
{
    struct archive *stream = unpacker->stream = memory_checked(archive_read_new());
    struct archive *members = unpacker->members = memory_checked(archive_read_new());

    /* Each of these only warns if it is going to run a program instead. */
    if (archive_read_support_filter_gzip(stream) != ARCHIVE_OK ||
        archive_read_support_filter_bzip2(stream) != ARCHIVE_OK ||
        archive_read_support_filter_xz(stream) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(stream) != ARCHIVE_OK)
        return error_set(err, ERR_SYSTEM,
                         "libarchive lacks gzip, bzip2, xz or zstd; install a build with all four");
    archive_read_support_format_raw(stream);
    archive_read_support_format_tar(members);
    /* Only the directory at a zip's end has the modes, and shows that the zip is whole. */
    archive_read_support_format_zip_seekable(members);

    struct archive_entry *whole;
    if (archive_read_open_memory(stream, archive.data, archive.size) != ARCHIVE_OK ||
        archive_read_next_header(stream, &whole) != ARCHIVE_OK)
        return fail_to_read(unpacker, err);
    int status = is_compressed(unpacker)
                     ? archive_read_open(members, unpacker, NULL, read_stream, NULL)
                     : archive_read_open_memory(members, archive.data, archive.size);
    return status == ARCHIVE_OK ? 0 : fail_to_read(unpacker, err);
}

/* Makes `content` as long as `size`, if the limit allows it, and leaves the new bytes zero. */
static int extend(struct unpacker *unpacker, struct buffer *content, size_t size, struct error *err)
{
    size_t more = size - content->size;
    if (more > unpacker->limits.bytes - unpacker->content_bytes)
        return fail_as_too_large(unpacker, err);
    unpacker->content_bytes += more;
    memset(buffer_reserve(content, more), 0, more);
    buffer_commit(content, more);
    return 0;
}

static int add_content(struct unpacker *unpacker, struct buffer *content, size_t offset,
                       struct slice bytes, struct error *err)
{
    if (extend(unpacker, content, offset + bytes.size, err) < 0)
        return -1;
    if (bytes.size > 0)
        memcpy(content->data + offset, bytes.data, bytes.size);
    return 0;
}

/* A sparse file's blocks skip its holes; the offset that comes with the end skips the last. */
static int read_file(struct unpacker *unpacker, struct buffer *content, struct error *err)
{
    for (int status = ARCHIVE_OK; status != ARCHIVE_EOF;) {
        const void *bytes = NULL;
        size_t size = 0;
        la_int64_t offset = (la_int64_t)content->size;
        status = archive_read_data_block(unpacker->members, &bytes, &size, &offset);
        if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
            return fail_to_read(unpacker, err);
        if (offset < (la_int64_t)content->size)
            return fail_as_damaged("blocks overlap", err);
        if (add_content(unpacker, content, (size_t)offset, (struct slice){ bytes, size }, err) < 0)
            return -1;
    }
    return 0;
}

static int copy_original(struct unpacker *unpacker, const char *name, struct body *body,
                         struct error *err)
{
    AUTO_FREE char *path = path_normalise(name);
    const struct body *original = path ? map_get(&unpacker->bodies, slice_of(path)) : NULL;
    if (!original || original->kind == MEMBER_FOLDER)
        return error_set(err, ERR_MALFORMED,
                         "it is a hard link to no earlier file of the archive; pack it as a file, "
                         "with tar --hard-dereference");
    body->kind = original->kind;
    body->executable = original->executable;
    return add_content(unpacker, &body->content, 0, buffer_slice(&original->content), err);
}

static int read_body(struct unpacker *unpacker, struct archive_entry *entry, struct body *body,
                     struct error *err)
{
    if (archive_entry_is_encrypted(entry))
        return error_set(err, ERR_MALFORMED, "it is encrypted; pack it without a password");
    if (archive_entry_hardlink(entry))
        return copy_original(unpacker, archive_entry_hardlink(entry), body, err);

    struct slice target = slice_of(archive_entry_symlink(entry));
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        body->kind = MEMBER_FILE;
        body->executable = archive_entry_perm(entry) & S_IXUSR;
        return read_file(unpacker, &body->content, err);
    case AE_IFDIR:
        body->kind = MEMBER_FOLDER;
        return 0;
    case AE_IFLNK:
        body->kind = MEMBER_LINK;
        if (target.size == 0 || !utf8_is_valid(target))
            return error_set(err, ERR_MALFORMED,
                             "the link's target is empty or not UTF-8; mend or remove the link");
        return add_content(unpacker, &body->content, 0, target, err);
    default:
        return error_set(err, ERR_MALFORMED,
                         "it is a device, a FIFO or a socket; pack only files, folders and links");
    }
}

static int read_path(const char *name, bool from_zip, char **ret_path, struct error *err)
{
    /* libarchive withholds a name that claims to be UTF-8 and is not. */
    if (!name || !utf8_is_valid(slice_of(name)))
        return error_set(err, ERR_MALFORMED,
                         "its name is not UTF-8; rename it, or pack it with a tool that writes "
                         "UTF-8");
    if (strlen(name) >= PATH_MAX)
        return error_set(err, ERR_MALFORMED, "its path has more than %d bytes; shorten it",
                         PATH_MAX - 1);

    AUTO_FREE char *slashed = string_copy(name);
    for (char *at = slashed; from_zip && (at = strchr(at, '\\'));)
        *at = '/';
    bool has_drive = from_zip && isalpha((unsigned char)name[0]) && text_after(slashed + 1, ":/");
    if (slashed[0] == '/' || has_drive)
        return error_set(err, ERR_MALFORMED,
                         "its path is absolute; pack from inside the folder, with relative paths");

    char *path = path_normalise(slashed);
    if (!path)
        return error_set(err, ERR_MALFORMED,
                         "its path has \"..\", which may lead outside; pack from a folder that "
                         "holds every file");
    *ret_path = path;
    return 0;
}

/* `status` is what reading the header gave. A warning refuses the member like an error, but a bad
 * name, which is its usual cause, has the better message. */
static int read_member(struct unpacker *unpacker, struct archive_entry *entry, int status,
                       char **ret_path, struct body *body, struct error *err)
{
    if (++unpacker->entries > unpacker->limits.entries)
        return error_set(err, ERR_MALFORMED,
                         "the archive has more than %zu entries; leave out what is not needed",
                         unpacker->limits.entries);

    const char *name = archive_entry_pathname(entry);
    AUTO_FREE char *path = NULL;
    if (read_path(name, is_zip(unpacker), &path, err) < 0)
        return -1;
    if (status != ARCHIVE_OK)
        return fail_to_read(unpacker, err);
    if (is_zip(unpacker) && text_equal(strrchr(name, '\\'), "\\"))
        archive_entry_set_filetype(entry, AE_IFDIR);
    if (read_body(unpacker, entry, body, err) < 0)
        return -1;
    if (text_equal(path, ".") && body->kind != MEMBER_FOLDER)
        return error_set(err, ERR_MALFORMED, "it has no name; pack it under one");

    *ret_path = TAKE(path);
    return 0;
}

static int name_member(const struct unpacker *unpacker, const char *name, struct error *err)
{
    if (!name)
        return error_wrap(err, err->code, "member %zu", unpacker->entries);
    AUTO_BUFFER struct buffer shown = { 0 };
    text_add_printable(&shown, slice_of(name));
    struct slice start = utf8_prefix(buffer_slice(&shown), SHOWN_NAME_BYTES);
    return error_wrap(err, err->code, "member \"%.*s%s\"", (int)start.size, start.data,
                      start.size < shown.size ? "..." : "");
}

static bool is_left_out(const char *path, enum member_kind kind)
{
    return text_equal(path, ".") || path_within(path, "__MACOSX") ||
           (kind == MEMBER_FILE && text_after(path_last(path), "._"));
}

static int unpack_member(struct unpacker *unpacker, struct archive_entry *entry, int status,
                         struct error *err)
{
    AUTO_FREE char *path = NULL;
    AUTO(body_free) struct body *body = NEW(struct body);
    if (read_member(unpacker, entry, status, &path, body, err) < 0)
        return name_member(unpacker, archive_entry_pathname(entry), err);

    struct archive_member member = {
        .path = path,
        .kind = body->kind,
        .executable = body->executable,
        .content = buffer_slice(&body->content),
        .modified = { archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) },
    };
    if (!is_left_out(path, body->kind) && unpacker->visit(&member, unpacker->context, err) < 0)
        return -1;
    if (!is_zip(unpacker)) /* A zip has no hard links. */
        body_free(map_put(&unpacker->bodies, slice_of(path), TAKE(body)));
    return 0;
}

static int check_end(struct unpacker *unpacker, struct slice archive, struct error *err)
{
    /* libarchive takes a tar that stops between two members for whole. One that is ends in zero
     * blocks, which were read in place of a header. */
    if (!is_zip(unpacker) && archive_filter_bytes(unpacker->members, 0) ==
                                 archive_read_header_position(unpacker->members))
        return fail_as_damaged("it has no end mark", err);

    for (la_ssize_t size = is_compressed(unpacker); size != 0;) {
        const void *padding;
        if ((size = read_stream(NULL, unpacker, &padding)) < 0)
            return fail_to_read(unpacker, err);
    }
    /* libarchive skips gzip's checksum. By now the stream is known to end within the limit. */
    const char *damage = gzip_find_damage(archive);
    if (damage)
        return fail_as_damaged(damage, err);
    if (unpacker->entries == 0)
        return error_set(err, ERR_MALFORMED, "the archive is empty; pack the files into it");
    return 0;
}

static int unpack(struct unpacker *unpacker, struct slice archive, struct error *err)
{
    if (open_readers(unpacker, archive, err) < 0)
        return -1;
    for (;;) {
        struct archive_entry *entry;
        int status = archive_read_next_header(unpacker->members, &entry);
        if (status == ARCHIVE_EOF)
            return check_end(unpacker, archive, err);
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_to_read(unpacker, err);
        if (unpack_member(unpacker, entry, status, err) < 0)
            return -1;
    }
}

int archive_unpack(struct slice archive, const struct archive_limits *limits,
                   archive_visitor *visit, void *context, struct error *err)
{
    AUTO_UNPACKER struct unpacker unpacker = {
        .limits = *limits,
        .visit = visit,
        .context = context,
        .stream_bytes_left = stream_limit(limits),
    };

    /* libarchive gives names in the encoding of the thread's locale. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        return error_errno(err, ERR_SYSTEM, "load the locale C.UTF-8");
    locale_t previous = uselocale(utf8);
    int result = unpack(&unpacker, archive, err);
    uselocale(previous);
    freelocale(utf8);
    return result;
}
