#include "producer/client/files/fd_writer.h"

#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

static const char bytes[] = "é\t\U0001F600\r\n\x1b[2J\xc2\x9b\xff.\xe2\x82";

static struct buffer show(size_t cut)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    struct fd_writer writer = { ends[1], .escapes = true };
    ck_assert_int_eq(fd_writer_write(&writer, (struct slice){ bytes, cut }), 0);
    ck_assert_int_eq(fd_writer_write(&writer, slice_of(bytes + cut)), 0);
    fd_writer_done(&writer);
    fd_close(&ends[1]);
    struct buffer shown = { 0 };
    ck_assert_int_eq(fd_read_all(ends[0], KIB, &shown), 0);
    fd_close(&ends[0]);
    return shown;
}

TEST(a_terminal_gets_the_same_harmless_text_wherever_the_bytes_are_cut)
{
    AUTO_BUFFER struct buffer whole = show(0);
    ck_assert(slice_starts_with(buffer_slice(&whole), "é\t\U0001F600\r\n\\"));
    ck_assert_ptr_null(strpbrk(strchr(buffer_text(&whole), '\n'), "\x1b\x9b\xff\xe2"));
    for (size_t cut = 1; cut < sizeof bytes; cut++) {
        AUTO_BUFFER struct buffer shown = show(cut);
        ck_assert_str_eq(buffer_text(&shown), buffer_text(&whole));
    }
}
