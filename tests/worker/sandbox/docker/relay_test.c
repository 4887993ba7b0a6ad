#include "worker/sandbox/docker/relay.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

#define EXITED(code) "2\0006\0000\0000\0000\000" code "\000"

/* The test plays both the worker and the container. */
static int worker_fd, container_fd, output_fd;

static int run_relay(struct slice guest_says, int input_fd, pid_t (*meanwhile)(void),
                     struct relay *ret_relay, struct error *err)
{
    int slot[2], streams[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, slot), 0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, streams), 0);
    fcntl(streams[0], F_SETFL, O_NONBLOCK);
    worker_fd = slot[1];
    container_fd = streams[1];
    output_fd = memfd_create("output", 0);

    /* An engine cuts the stream where it likes. */
    AUTO_BUFFER struct buffer wrapped = { 0 };
    for (size_t i = 0; i < guest_says.size; i++)
        frame_add(&wrapped, FRAME_OUTPUT, guest_says.data + i, 1);
    ck_assert_int_eq(fd_write_all(container_fd, buffer_slice(&wrapped)), 0);

    DONE(tunnel_close) struct tunnel tunnel = { .fd = streams[0] };
    struct worker_link worker = { slot[0], .spawn = {
        .type = MESSAGE_SPAWN,
        .spawn = { .argv = { (char *[]){ "a", NULL }, 1 }, .timeout_ms = 60000, .output_bytes = 5 },
        .fds = { input_fd, output_fd, output_fd },
        .fd_count = STREAM_COUNT, }, };
    pid_t pid = meanwhile ? meanwhile() : 0;
    struct relay relay = { &tunnel, &worker, &worker.spawn, .is_ours = false };
    int status = relay_run(&relay, err);
    *ret_relay = (struct relay){ .exit = relay.exit };
    if (pid > 0)
        waitpid(pid, NULL, 0);
    return status;
}

#define SAYS(type, text)                                                                           \
    type,                                                                                          \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

static const struct guest_usage no_usage;

static const struct {
    struct frame frame;
    const char *complaint;
} sayings[] = {
    { { SAYS(FRAME_OUTPUT, "12345") }, NULL },
    { { SAYS(FRAME_OUTPUT, "123456") }, "more than its step may print" },
    { { SAYS(FRAME_TAKEN, "\1\0\0\0\0\0\0\1") }, "never would" },
    { { SAYS(FRAME_USAGE, "short") }, "never would" },
    { { FRAME_MEASURED, { (const char *)&no_usage, sizeof no_usage } }, "never would" },
    { { SAYS(FRAME_SPAWN, "") }, "never would" },
    { { SAYS(FRAME_EXITED, "") }, "never would" },
    { { SAYS(FRAME_EXITED, "2\0005\0") }, "never would" },
    { { SAYS(FRAME_EXITED, EXITED("unit_revoked") "\0") }, "never would" },
};

static void add_exit(struct buffer *out)
{
    static const char text[] = EXITED("none");
    frame_add(out, FRAME_EXITED, text, sizeof text);
}

TEST_ROWS(a_container_is_believed_only_in_what_a_guest_could_say, sayings)
{
    AUTO_BUFFER struct buffer says = { 0 };
    frame_add(&says, row->frame.type, row->frame.content.data, row->frame.content.size);
    add_exit(&says);
    struct relay relay;
    struct error err;
    int status = run_relay(buffer_slice(&says), open("/dev/null", O_RDONLY), NULL, &relay, &err);
    if (row->complaint)
        ASSERT_FAILS(status, ERR_SYSTEM, row->complaint);
    else
        ASSERT_OK(status);
    ck_assert_int_eq(lseek(output_fd, 0, SEEK_END), row->complaint ? 0 : 5);
}

/* Takes no input. Once the window is full it asks for a signal, and it exits when that comes. */
static pid_t play_deaf_guest(void)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    struct buffer incoming = { 0 }, exit = { 0 }, wrapped = { 0 };
    struct frame frame = { 0 };
    for (size_t input = 0; frame.type != FRAME_MESSAGE; frame_drop(&incoming, &frame)) {
        while (frame_peek(&incoming, &frame) == 0)
            fd_read_some(container_fd, MIB, &incoming);
        input += frame.type == FRAME_INPUT ? frame.content.size : 0;
        if (input > FRAME_WINDOW_BYTES)
            buffer_add_text(&exit, "too much input");
        if (input == FRAME_WINDOW_BYTES)
            message_send(worker_fd, &(struct message){ .type = MESSAGE_SIGNAL, .signal = SIGINT });
    }
    add_exit(&exit);
    frame_add(&wrapped, FRAME_OUTPUT, exit.data, exit.size);
    _exit(fd_write_all(container_fd, buffer_slice(&wrapped)));
}

TEST(a_signal_passes_input_that_is_backed_up)
{
    struct relay relay;
    struct error err;
    ASSERT_OK(run_relay(slice_of(""), open("/dev/zero", O_RDONLY), play_deaf_guest, &relay, &err));
    ck_assert_int_eq(relay.exit.code, 0);
}
