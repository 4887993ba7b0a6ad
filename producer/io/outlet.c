#include "producer/io/outlet.h"

#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

struct outlet outlet_new(int fd)
{
    return (struct outlet){ fd, .escapes = isatty(fd) };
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

int outlet_write(struct outlet *outlet, struct slice bytes)
{
    if (!outlet->escapes)
        return fd_write_all(outlet->fd, bytes);
    buffer_add_slice(&outlet->rest, bytes);
    struct slice whole = utf8_whole_characters(buffer_slice(&outlet->rest));
    int status = write_escaped(outlet->fd, whole);
    buffer_drop_front(&outlet->rest, whole.size);
    return status;
}

void outlet_done(struct outlet *outlet)
{
    write_escaped(outlet->fd, buffer_slice(&outlet->rest));
    buffer_done(&outlet->rest);
}
