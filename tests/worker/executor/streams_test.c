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

/* Two turns, so that what the first begins to watch is read by the second. */
static void turn_after(struct loop *loop, int64_t delay_ms)
{
    struct stop stop = { { .run = stop_loop }, loop };
    for (int turn = 0; turn < 2; turn++) {
        loop_post_after(loop, &stop.task, turn == 0 ? delay_ms : 0);
        ck_assert_int_eq(loop_run(loop, &(struct error){ 0 }), 0);
    }
}

static void hear_nothing(struct console *console, bool is_errors, struct slice bytes)
{
    (void)console, (void)is_errors, (void)bytes;
}

static const struct {
    enum step_kind kind;
    int64_t timeout_ms;
    size_t input_bytes;
    bool is_lazy, has_console, is_late;
} steps[] = {
    { STEP_COMMAND, 60000, 9, .is_lazy = true, .is_late = true },
    { STEP_COMMAND, 60000, 9, .is_lazy = false },
    { STEP_COMMAND, 60000, 9, .is_lazy = true, .has_console = true },
    { STEP_COMMAND, 60000, 2 * MIB, .is_lazy = true },
    { STEP_COMMAND, 100, 9, .is_lazy = true },
    { STEP_SNAPSHOT, 60000, 9, .is_lazy = true },
};

TEST_ROWS(output_is_read_late_only_if_nobody_minds_and_is_never_lost, steps)
{
    struct loop *loop;
    ck_assert_int_eq(loop_new(&loop, &(struct error){ 0 }), 0);
    struct step step = { .spec = { .kind = row->kind, .timeout_ms = row->timeout_ms },
                         .input_fd = -1,
                         .output_fd = -1,
                         .output_limit = KIB };
    buffer_printf(&step.input, "%*s", (int)row->input_bytes, "");
    struct console console = { .hear = hear_nothing };
    struct step_outcome outcome = { 0 };
    struct streams streams;
    int fds[STREAM_COUNT];
    streams_init(&streams, loop);
    streams.is_lazy = row->is_lazy;
    ck_assert_int_eq(
        streams_open(&streams, &step, &outcome, row->has_console ? &console : NULL, fds), 0);
    ck_assert_int_eq(task_is_waiting(&streams.listen), row->is_late);

    ck_assert_int_eq(fd_write_all(fds[STDOUT_FILENO], slice_of("early")), 0);
    turn_after(loop, STREAMS_LAZY_MS);
    ck_assert_str_eq(buffer_text(&outcome.output.bytes), "early");
    ck_assert_int_eq(fd_write_all(fds[STDERR_FILENO], slice_of("last")), 0);
    streams_close(&streams);
    ck_assert_str_eq(buffer_text(&outcome.errors.bytes), "last");

    for (size_t i = 0; i < STREAM_COUNT; i++)
        fd_close(&fds[i]);
    buffer_done(&outcome.output.bytes);
    buffer_done(&outcome.errors.bytes);
    buffer_done(&step.input);
    loop_free(loop);
}
