#include "worker/core/load.h"

#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

static const struct {
    const char *text;
    int64_t cores;
    bool has_queue;
} loads[] = {
    { "9.20 9.18 9.12 3/80 11206\n", 2, false },
    { "0.20 0.18 0.12 4/80 11206\n", 2, true },
    { "0.20 0.18 0.12 130/1800 11206\n", 128, true },
    { "0.20 0.18 0.12 130/1800 11206\n", 0, false },
    { "0.20 0.18 0.12 11206\n", 2, false },
    { "9/80", 2, false },
    { "", 2, false },
};

TEST_ROWS(there_is_a_queue_if_others_than_the_caller_outnumber_the_cores, loads)
{
    AUTO_CLOSE int fd = memfd_create("loadavg", 0);
    ck_assert_int_eq(fd_write_all(fd, slice_of(row->text)), 0);
    ck_assert_int_eq(load_has_queue(&(struct load){ .fd = fd, .cores = row->cores }, 1),
                     row->has_queue);
}

TEST(a_queue_is_remembered_for_a_moment)
{
    DONE(load_done) struct load load = { .fd = memfd_create("loadavg", 0), .cores = 2 };
    ck_assert_int_eq(fd_write_all(load.fd, slice_of("0.20 0.18 0.12 4/80 11206\n")), 0);
    ck_assert(load_has_queue(&load, 500));
    ck_assert_int_eq(ftruncate(load.fd, 0), 0);
    ck_assert(load_has_queue(&load, 500 + LOAD_MEMORY_MS - 1));
    ck_assert(!load_has_queue(&load, 500 + LOAD_MEMORY_MS));
}
