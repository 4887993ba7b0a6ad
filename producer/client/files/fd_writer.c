#include "producer/client/files/fd_writer.h"

#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

struct fd_writer fd_writer_new(int fd)
{
    return (struct fd_writer){ fd, .escapes = isatty(fd) };
}

static bool is_layout(char byte)
{
    return byte == '\n' || byte == '\r' || byte == '\t';
}

static int write_escaped(int fd, struct slice bytes)
{
    AUTO_BUFFER struct buffer shown = { 0 };
    while (bytes.size > 0) {
        size_t size = 0;
        while (size < bytes.size && !is_layout(bytes.data[size]))
            size++;
        text_add_printable(&shown, (struct slice){ bytes.data, size });
        if (size < bytes.size)
            buffer_add_char(&shown, bytes.data[size++]);
        bytes = slice_from(bytes, size);
    }
    return fd_write_all(fd, buffer_slice(&shown));
}

int fd_writer_write(struct fd_writer *writer, struct slice bytes)
{
    if (!writer->escapes)
        return fd_write_all(writer->fd, bytes);
    buffer_add_slice(&writer->rest, bytes);
    struct slice whole = utf8_whole_characters(buffer_slice(&writer->rest));
    int status = write_escaped(writer->fd, whole);
    buffer_drop_front(&writer->rest, whole.size);
    return status;
}

void fd_writer_done(struct fd_writer *writer)
{
    write_escaped(writer->fd, buffer_slice(&writer->rest));
    buffer_done(&writer->rest);
}
