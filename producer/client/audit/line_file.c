#include "producer/client/audit/line_file.h"

#include "shared/base/file.h"
#include "shared/base/text.h"

int line_file_open(struct line_source source, struct line_file *file, struct error *err)
{
    int fd = source.fd >= 0 ? fcntl(source.fd, F_DUPFD_CLOEXEC, 0)
                            : open(source.name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_USAGE, "read %s", source.name);
    *file = (struct line_file){ .name = source.name, .fd = fd };
    return 0;
}

static int read_more(struct line_file *file, struct error *err)
{
    AUTO_BUFFER struct buffer part = { 0 };
    if (fd_read_some(file->fd, MIB, &part) < 0)
        return error_errno(err, ERR_USAGE, "read %s", file->name);
    file->at_end = part.size == 0;
    if (decoder_feed(&file->decoder, buffer_slice(&part), &file->bytes, err) < 0)
        return error_wrap(err, ERR_USAGE, "%s", file->name);
    return 0;
}

static int next_raw(struct line_file *file, struct slice *ret_line, struct error *err)
{
    for (size_t size = 0;;) {
        struct slice rest = slice_from(buffer_slice(&file->bytes), file->consumed);
        while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r')
            size++;
        /* A CR that came last may be the first half of a CRLF. */
        struct slice end = slice_from(rest, size);
        if (end.size > 1 || slice_starts_with(end, "\n") || file->at_end) {
            *ret_line = (struct slice){ rest.data, size };
            file->consumed += size + (slice_starts_with(end, "\r\n") ? 2 : end.size > 0);
            file->number++;
            return rest.size > 0;
        }
        if (rest.size > LINE_BYTES_MAX)
            return error_set(err, ERR_USAGE, "%s, line %zu is longer than the limit of %zu MiB",
                             file->name, file->number + 1, LINE_BYTES_MAX / MIB);

        buffer_drop_front(&file->bytes, file->consumed);
        file->consumed = 0;
        if (read_more(file, err) < 0)
            return -1;
    }
}

int line_file_next(struct line_file *file, struct slice *ret_line, struct error *err)
{
    int status;
    for (struct slice line; (status = next_raw(file, &line, err)) > 0;) {
        line = utf8_skip_mark(line); /* Files that were joined have one on a later line too. */
        if (text_trim(line).size == 0)
            continue;
        *ret_line = line;
        break;
    }
    return status;
}

void line_file_done(struct line_file *file)
{
    if (file->name)
        fd_close(&file->fd);
    decoder_done(&file->decoder);
    buffer_done(&file->bytes);
}
