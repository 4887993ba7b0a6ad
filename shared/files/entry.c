#include "shared/files/entry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define LINE_BYTES 128

enum field {
    FIELD_MODE,
    FIELD_SIZE,
    FIELD_MODIFIED,
    FIELD_PATH_BYTES,
    FIELD_NOTE_BYTES,
    FIELD_COUNT
};

void entry_done(struct entry *entry)
{
    free(entry->path);
    free(entry->note);
    *entry = (struct entry){ 0 };
}

int entry_check_path(const char *path, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(path);
    if (!text_equal(clean, path) || path[0] == '/' || text_equal(path, "."))
        return error_set(err, ERR_MALFORMED,
                         "\"%.200s\" does not name something in the workspace; give a relative "
                         "path without \"..\"",
                         path);
    size_t depth = 0;
    size_t longest = 0;
    for (const char *at = path; *at; depth++) {
        size_t size = strcspn(at, "/");
        longest = size > longest ? size : longest;
        at += size + (at[size] == '/');
    }
    if (strlen(path) > ENTRY_PATH_BYTES_MAX || longest > ENTRY_NAME_BYTES_MAX ||
        depth > ENTRY_DEPTH_MAX)
        return error_set(err, ERR_MALFORMED,
                         "the path %.200s is past the limits of %d bytes, %d bytes a name and %d "
                         "levels; shorten it",
                         path, ENTRY_PATH_BYTES_MAX, ENTRY_NAME_BYTES_MAX, ENTRY_DEPTH_MAX);
    return 0;
}

int entry_clean_path(const char *given, bool may_be_top, char **ret_path, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(given);
    if (!(may_be_top && text_equal(clean, ".")) && entry_check_path(clean ? clean : given, err) < 0)
        return -1;
    *ret_path = TAKE(clean);
    return 0;
}

void entry_write(FILE *out, const struct entry *entry)
{
    const char *path = entry->path ? entry->path : "";
    const char *note = entry->note ? entry->note : "";
    fprintf(out, "%c %u %" PRId64 " %" PRId64 " %zu %zu\n%s%s", entry->kind, entry->mode,
            entry->size, entry->modified_ns, strlen(path), strlen(note), path, note);
}

static bool read_fields(char *text, int64_t fields[FIELD_COUNT])
{
    static const int64_t most[FIELD_COUNT] = {
        ENTRY_MODE_BITS, INT64_C(1) << 46, INT64_MAX, ENTRY_PATH_BYTES_MAX, 4095,
    };
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        char *end = strchr(text, i + 1 < FIELD_COUNT ? ' ' : '\n');
        if (!end)
            return false;
        *end = '\0';
        if (!text_to_integer(text, &fields[i]) || fields[i] < 0 || fields[i] > most[i])
            return false;
        text = end + 1;
    }
    return true;
}

static bool read_text(FILE *in, int64_t size, char **ret_text)
{
    *ret_text = memory_zeroed((size_t)size + 1, 1);
    return fread(*ret_text, 1, (size_t)size, in) == (size_t)size &&
           strlen(*ret_text) == (size_t)size;
}

int entry_read(FILE *in, struct entry *entry, struct error *err)
{
    entry_done(entry);
    char line[LINE_BYTES] = "";
    if (!fgets(line, sizeof line, in))
        return ferror(in) ? error_errno(err, ERR_MALFORMED, "read a list of files") : 0;

    int64_t fields[FIELD_COUNT];
    if (!*line || !strchr("fdlcke", *line) || line[1] != ' ' || !read_fields(line + 2, fields) ||
        !read_text(in, fields[FIELD_PATH_BYTES], &entry->path) ||
        !read_text(in, fields[FIELD_NOTE_BYTES], &entry->note) ||
        (*line != ENTRY_FILE && fields[FIELD_SIZE] > 0))
        return error_set(err, ERR_MALFORMED, "a list of files is damaged or cut short");
    entry->kind = (enum entry_kind)line[0];
    entry->mode = (unsigned)fields[FIELD_MODE];
    entry->size = fields[FIELD_SIZE];
    entry->modified_ns = fields[FIELD_MODIFIED];

    bool may_be_top = entry->kind == ENTRY_COPY && text_equal(entry->path, ".");
    return entry->kind == ENTRY_END || may_be_top || entry_check_path(entry->path, err) == 0 ? 1
                                                                                             : -1;
}

FILE *stream_open(int fd, const char *mode)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = copy < 0 ? NULL : fdopen(copy, mode);
    if (!stream)
        fd_close(&copy);
    return stream;
}
