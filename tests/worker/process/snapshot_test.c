#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "worker/process/snapshot.h"

static char *path_of(int fd)
{
    return string_format("/proc/self/fd/%d", fd);
}

TEST(a_file_is_read_from_the_snapshot_as_it_first_was)
{
    struct error err;
    AUTO_CLOSE int file = memfd_create("file", 0), fd = memfd_create("snapshot", 0);
    AUTO_FREE char *path = path_of(file);
    struct snapshot_writer writer = { .fd = fd };
    snapshot_record_files(&writer);
    for (int i = 0; i < 2; i++) {
        AUTO_BUFFER struct buffer text = { 0 };
        ck_assert_int_eq(fd_write_all(file, (struct slice){ "a\0b", 3 }), 0);
        ASSERT_OK(file_read(AT_FDCWD, path, KIB, &text, &err));
    }
    file_use_proxy(NULL);
    fd_close(&file);

    DONE(snapshot_done) struct snapshot snapshot = { 0 };
    AUTO_BUFFER struct buffer copy = { 0 };
    ASSERT_OK(snapshot_open(fd, &snapshot, &err));
    snapshot_replay_files(&snapshot);
    ASSERT_OK(file_read(AT_FDCWD, path, KIB, &copy, &err));
    file_use_proxy(NULL);
    ck_assert(slice_equal(buffer_slice(&copy), (struct slice){ "a\0b", 3 }));
}

TEST(a_pipe_is_refused_and_not_taken_for_an_empty_file)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    close(ends[1]);
    AUTO_FREE char *path = path_of(ends[0]);
    AUTO_BUFFER struct buffer text = { 0 };
    struct snapshot_writer writer = { .fd = -1 };
    struct error err;
    snapshot_record_files(&writer);
    ck_assert_int_eq(file_read(AT_FDCWD, path, KIB, &text, &err), -1);
    file_use_proxy(NULL);
    assert_contains(err.message, "is not a regular file");
}

TEST(a_snapshot_that_ends_inside_an_entry_is_refused)
{
    AUTO_CLOSE int fd = memfd_create("snapshot", 0);
    struct snapshot_writer writer = { .fd = fd };
    snapshot_add(&writer, SNAPSHOT_NOTE, "name", slice_of("content"));
    for (off_t size = lseek(fd, 0, SEEK_END) - 1; size > 0; size--) {
        DONE(snapshot_done) struct snapshot snapshot = { 0 };
        struct error err;
        ck_assert_int_eq(ftruncate(fd, size), 0);
        ck_assert_int_eq(snapshot_open(fd, &snapshot, &err), -1);
        assert_contains(err.message, "cut short");
    }
}
