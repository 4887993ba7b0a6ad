/* The four tools that work on files. Each prints the text that its caller is to read. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/place.h"
#include "worker/sandbox/guest/helper.h"

#define FILE_BYTES_MAX (64 * MIB)
#define CUT_MARK "\n...[truncated]"

struct call {
    const char *given; /* The path, as the caller wrote it. */
    char *path;
    int64_t numbers[TOOL_ARGUMENT_COUNT]; /* By the arguments' places; -1 if absent. */
    struct buffer answer;
};

static int load(const struct call *call, struct buffer *content, struct error *err)
{
    struct stat status;
    if (stat(call->path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, ERR_SYSTEM, "%.300s is not a regular file%s", call->given,
                         S_ISDIR(status.st_mode) ? "; list_files shows a folder" : "");
    return file_read(AT_FDCWD, call->path, FILE_BYTES_MAX, content, err);
}

/* Whole or not at all. Without a mode of its own, a file keeps the one that it has. */
static int save(const struct call *call, struct slice content, struct error *err)
{
    struct stat status = { .st_mode = 0644 };
    stat(call->path, &status);
    int64_t mode = call->numbers[TOOL_MODE];
    AUTO_FREE char *parent = path_parent(call->path);
    AUTO_ENTRY struct entry draft = {
        .mode = (mode < 0 ? status.st_mode : (unsigned)mode) & ENTRY_MODE_BITS,
        .path = path_join(parent, ".runfleet-draft"),
    };
    DONE(placement_done) struct placement placement = placement_new(AT_FDCWD);
    AUTO_CLOSE int fd = place_file(&placement, &draft, err);
    if (fd >= 0 && fd_write_all(fd, content) == 0 && fchmod(fd, draft.mode) == 0 &&
        rename(draft.path, call->path) == 0)
        return 0;
    error_record(err, ERR_SYSTEM, errno, "write %.300s", call->given);
    unlink(draft.path);
    return -1;
}

/* The first `count` lines of `text`, or all of it. */
static struct slice first_lines(struct slice text, int64_t count)
{
    size_t size = 0;
    for (; count > 0 && size < text.size; count--) {
        const char *end = memchr(text.data + size, '\n', text.size - size);
        size = end ? (size_t)(end - text.data) + 1 : text.size;
    }
    return (struct slice){ text.data, size };
}

static struct slice after_lines(struct slice text, int64_t count)
{
    return slice_from(text, first_lines(text, count).size);
}

static int64_t count_lines(struct slice text)
{
    int64_t count = 0;
    for (; text.size > 0; count++)
        text = after_lines(text, 1);
    return count;
}

static int write_file(struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (fd_read_all(STDIN_FILENO, FILE_BYTES_MAX, &content) < 0)
        return error_errno(err, ERR_SYSTEM, "read the content");
    buffer_printf(&call->answer, "Wrote %zu bytes to %s", content.size, call->given);
    return save(call, buffer_slice(&content), err);
}

static void cut_at_characters(struct buffer *text, int64_t count)
{
    for (size_t i = 0; i < text->size; i++) {
        if ((text->data[i] & 0xC0) != 0x80 && count-- == 0) {
            buffer_truncate(text, i);
            buffer_add_text(text, CUT_MARK);
            return;
        }
    }
}

static int read_binary(struct call *call, struct slice bytes, struct error *err)
{
    if (!call->numbers[TOOL_AS_HEX])
        return error_set(err, ERR_SYSTEM, "%.300s is not UTF-8 text; set binary_as_hex to see it",
                         call->given);
    size_t most = (size_t)call->numbers[TOOL_MAX_CHARS];
    buffer_add_text(&call->answer, "Encoded binary data HEX: ");
    text_add_hex(&call->answer, bytes.data, bytes.size < most ? bytes.size : most);
    buffer_add_text(&call->answer, bytes.size > most ? CUT_MARK : "");
    return 0;
}

static int read_file(struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (load(call, &content, err) < 0)
        return -1;
    struct slice text = buffer_slice(&content);
    if (!utf8_is_valid(text))
        return read_binary(call, text, err);

    int64_t number = call->numbers[TOOL_FIRST_LINE] > 0 ? call->numbers[TOOL_FIRST_LINE] : 1;
    if (call->numbers[TOOL_LAST_LINE] >= 0)
        text = first_lines(text, call->numbers[TOOL_LAST_LINE]);
    size_t enough = 4 * (size_t)call->numbers[TOOL_MAX_CHARS];
    for (text = after_lines(text, number - 1); text.size > 0 && call->answer.size <= enough;
         text = after_lines(text, 1)) {
        if (call->numbers[TOOL_NUMBERS_LINES])
            buffer_printf(&call->answer, "%" PRId64 "\t", number++);
        buffer_add_slice(&call->answer, first_lines(text, 1));
    }
    cut_at_characters(&call->answer, call->numbers[TOOL_MAX_CHARS]);
    return 0;
}

static void add_row(struct buffer *out, const char *name, const struct stat *status)
{
    static const char kinds[] = "?pc?d?b?-?l?s???"; /* By the bits of S_IFMT. */
    buffer_add_text(out, out->size > 0 ? "\n" : "");
    buffer_add_char(out, kinds[(status->st_mode & S_IFMT) >> 12]);
    for (unsigned i = 0; i < 9; i++)
        buffer_add(out, status->st_mode & S_IRUSR >> i ? &"rwx"[i % 3] : "-", 1);
    char time[32] = "";
    struct tm fields;
    if (gmtime_r(&status->st_mtime, &fields))
        strftime(time, sizeof time, "%b %d %H:%M", &fields);
    buffer_printf(out, " %8" PRId64 " %s ", (int64_t)status->st_size, time);
    text_add_printable(out, slice_of(name));
    buffer_add_text(out, S_ISDIR(status->st_mode) ? "/" : "");
}

static int list_files(struct call *call, struct error *err)
{
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, call->path);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 || folder_list(fd, &names) < 0)
        return error_errno(err, ERR_SYSTEM, "list %.300s", call->given);
    for (int wants_folders = 1; wants_folders >= 0; wants_folders--) {
        for (size_t i = 0; i < names.count; i++) {
            struct stat status;
            if (fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                S_ISDIR(status.st_mode) == wants_folders)
                add_row(&call->answer, names.items[i], &status);
        }
    }
    buffer_add_text(&call->answer, names.count == 0 ? "(empty directory)" : "");
    return 0;
}

static void end_line(struct buffer *text, const char *line_end)
{
    if (text->size > 0 && text->data[text->size - 1] != '\n')
        buffer_add_text(text, line_end);
}

/* New lines end as the file's first does, so that a file with CRLF stays one. */
static void add_lines(struct buffer *text, struct slice lines, struct slice first_of_file)
{
    bool has_returns = first_of_file.size > 1 &&
                       slice_starts_with(slice_from(first_of_file, first_of_file.size - 2), "\r\n");
    const char *line_end = has_returns ? "\r\n" : "\n";
    if (lines.size == 0)
        return;
    end_line(text, line_end);
    for (size_t i = 0; i < lines.size; i++) {
        if (has_returns && lines.data[i] == '\n' && (i == 0 || lines.data[i - 1] != '\r'))
            buffer_add_char(text, '\r');
        buffer_add_char(text, lines.data[i]);
    }
    end_line(text, line_end);
}

static int patch_file(struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer old = { 0 };
    AUTO_BUFFER struct buffer lines = { 0 };
    if (load(call, &old, err) < 0)
        return -1;
    if (fd_read_all(STDIN_FILENO, FILE_BYTES_MAX, &lines) < 0)
        return error_errno(err, ERR_SYSTEM, "read the content");

    struct slice text = buffer_slice(&old);
    int64_t first = call->numbers[TOOL_FIRST_LINE];
    int64_t last = call->numbers[TOOL_LAST_LINE];
    if (first < 1 || last < first - 1 || last > count_lines(text))
        return error_set(err, ERR_SYSTEM,
                         "%.300s has %" PRId64 " lines, so %" PRId64 " to %" PRId64
                         " is no range of it; to insert, make to_line one less than from_line",
                         call->given, count_lines(text), first, last);

    AUTO_BUFFER struct buffer patched = { 0 };
    buffer_add_slice(&patched, first_lines(text, first - 1));
    add_lines(&patched, buffer_slice(&lines), first_lines(text, 1));
    buffer_add_slice(&patched, after_lines(text, last));
    buffer_printf(&call->answer, "%" PRId64 " lines written to %s",
                  count_lines(buffer_slice(&patched)), call->given);
    return save(call, buffer_slice(&patched), err);
}

/* The step before a command that is to start in that folder. */
static int check_cwd(struct call *call, struct error *err)
{
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, call->path);
    if (fd >= 0)
        return 0;
    error_record(err, ERR_SYSTEM, errno, "start in the cwd %.300s", call->given);
    error_append(err, ". Nothing has run; name a folder that exists, or make it first");
    return -1;
}

int helper_tool(const struct strings *argv, struct error *err)
{
    static const char *const names[] = { "write_file", "read_file", "list_files",
                                         "patch_file", "check_cwd", NULL };
    static int (*const tools[])(struct call *, struct error *) = { write_file, read_file,
                                                                   list_files, patch_file,
                                                                   check_cwd };
    int tool = text_choice(argv->items[TOOL_NAME], names);
    if (tool < 0 || argv->count != TOOL_ARGUMENT_COUNT)
        return error_set(err, ERR_SYSTEM, "this launcher does not know the tool");

    AUTO_FREE char *path = NULL;
    if (helper_resolve(argv->items[TOOL_PATH], &path, err) < 0)
        return -1;
    struct call call = { argv->items[TOOL_PATH], .path = path };
    for (size_t i = TOOL_PATH + 1; i < TOOL_ARGUMENT_COUNT; i++)
        text_to_integer(argv->items[i], &call.numbers[i]);
    int status = tools[tool](&call, err);
    if (status == 0)
        fd_write_all(STDOUT_FILENO, buffer_slice(&call.answer));
    buffer_done(&call.answer);
    return status;
}
