#include "worker/executor/streams.h"

#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

struct stop {
    struct task task;
    struct loop *loop;
};

static void stop_loop(struct task *task)
{
    loop_stop(CONTAINER_OF(task, struct stop, task)->loop);
}

TEST(output_is_read_as_it_comes_and_what_is_left_at_the_end_is_not_lost)
{
    struct loop *loop;
    ck_assert_int_eq(loop_new(&loop, &(struct error){ 0 }), 0);
    const struct step step = { .input_fd = -1, .output_fd = -1, .output_limit = KIB };
    struct step_outcome outcome = { 0 };
    struct streams streams;
    int fds[STREAM_COUNT];
    streams_init(&streams, loop);
    ck_assert_int_eq(streams_open(&streams, &step, &outcome, NULL, fds), 0);

    ck_assert_int_eq(fd_write_all(fds[STDOUT_FILENO], slice_of("early")), 0);
    struct stop stop = { { .run = stop_loop }, loop };
    loop_post(loop, &stop.task);
    ck_assert_int_eq(loop_run(loop, &(struct error){ 0 }), 0);
    ck_assert_str_eq(buffer_text(&outcome.output.bytes), "early");
    ck_assert_int_eq(fd_write_all(fds[STDERR_FILENO], slice_of("last")), 0);
    streams_close(&streams);
    ck_assert_str_eq(buffer_text(&outcome.errors.bytes), "last");

    for (size_t i = 0; i < STREAM_COUNT; i++)
        fd_close(&fds[i]);
    buffer_done(&outcome.output.bytes);
    buffer_done(&outcome.errors.bytes);
    loop_free(loop);
}
