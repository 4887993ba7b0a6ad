#include "producer/client/files/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

struct tar {
    struct archive *writer;
    struct target *target; /* NULL once nothing more may be written. */
    struct error failure;  /* Of the target. */
    locale_t utf8;
};

DEFINE_AUTO(struct tar *, tar_free)
DEFINE_AUTO(struct archive_entry *, archive_entry_free)

static la_ssize_t write_bytes(struct archive *writer, void *context, const void *bytes, size_t size)
{
    (void)writer;
    struct tar *tar = context;
    if (!tar->target || target_write(tar->target, (struct slice){ bytes, size }, &tar->failure) < 0)
        return -1;
    return (la_ssize_t)size;
}

/* A warning is no failure: it tells of a name that is not UTF-8, which is written as it is. */
static int check(const struct tar *tar, la_ssize_t status, struct error *err)
{
    if (tar->failure.code != ERR_NONE) {
        *err = tar->failure;
        return -1;
    }
    if (status < ARCHIVE_WARN)
        return error_set(err, ERR_SYSTEM, "write the tar: %s", archive_error_string(tar->writer));
    return 0;
}

int tar_new(struct target *target, struct tar **ret_tar, struct error *err)
{
    AUTO(tar_free) struct tar *tar = NEW(struct tar);
    tar->target = target;
    tar->writer = memory_checked(archive_write_new());
    if (!(tar->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0)))
        return error_errno(err, ERR_SYSTEM, "load the locale C.UTF-8");
    archive_write_set_format_pax_restricted(tar->writer);
    archive_write_set_bytes_per_block(tar->writer, 0); /* Each piece is passed on as it comes. */
    if (check(tar, archive_write_open(tar->writer, tar, NULL, write_bytes, NULL), err) < 0)
        return -1;
    *ret_tar = TAKE(tar);
    return 0;
}

int tar_add_entry(struct tar *tar, const struct entry *entry, int64_t modified_seconds,
                  struct error *err)
{
    static const mode_t types[] = {
        [ENTRY_FILE] = AE_IFREG,
        [ENTRY_LINK] = AE_IFLNK,
        [ENTRY_FOLDER] = AE_IFDIR,
    };
    AUTO(archive_entry_free) struct archive_entry *header = memory_checked(archive_entry_new());
    archive_entry_copy_pathname(header, entry->path);
    archive_entry_set_mode(header, types[entry->kind] | entry->mode);
    archive_entry_set_size(header, entry->size);
    archive_entry_set_mtime(header, modified_seconds, 0);
    if (entry->kind == ENTRY_LINK)
        archive_entry_copy_symlink(header, entry->note);

    /* libarchive takes names to be in the encoding of the thread's locale. */
    locale_t previous = uselocale(tar->utf8);
    int status = archive_write_header(tar->writer, header);
    uselocale(previous);
    return check(tar, status, err);
}

int tar_add_content(struct tar *tar, struct slice piece, struct error *err)
{
    return check(tar, archive_write_data(tar->writer, piece.data, piece.size), err);
}

int tar_finish(struct tar *tar, struct error *err)
{
    return check(tar, archive_write_close(tar->writer), err);
}

void tar_free(struct tar *tar)
{
    if (!tar)
        return;
    tar->target = NULL;
    archive_write_free(tar->writer);
    if (tar->utf8)
        freelocale(tar->utf8);
    free(tar);
}
