#include "worker/sandbox/protocol.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/version.h"
#include "tests/support/test.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        (char *[]){ __VA_ARGS__, NULL }, ARRAY_LENGTH(((char *[]){ __VA_ARGS__ }))                 \
    }

struct pair {
    int near, far;
};

static struct pair pair_new(void)
{
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, fds), 0);
    return (struct pair){ fds[0], fds[1] };
}

static void pair_done(struct pair *pair)
{
    fd_close(&pair->near);
    fd_close(&pair->far);
}

/* In this file "|" stands for the NUL that ends a field. */
static void swap_bytes(char *bytes, size_t size, char from, char to)
{
    for (char *at = bytes; (at = memchr(at, from, size - (size_t)(at - bytes)));)
        *at = to;
}

static void assert_sent_as(const struct pair *pair, const struct message *message, const char *wire)
{
    char bytes[256] = { 0 };
    ck_assert_int_eq(message_send(pair->near, message), 0);
    ssize_t size = recv(pair->far, bytes, sizeof bytes - 1, 0);
    ck_assert_int_gt(size, 0);
    swap_bytes(bytes, (size_t)size, '\0', '|');
    ck_assert_str_eq(bytes, wire);
}

static int receive_raw(const char *wire, struct message *message)
{
    DONE(pair_done) struct pair pair = pair_new();
    AUTO_FREE char *bytes = string_copy(wire);
    swap_bytes(bytes, strlen(wire), '|', '\0');
    ck_assert_int_gt(send(pair.near, bytes, strlen(wire), 0), 0);
    return message_receive(pair.far, message);
}

static const struct {
    const char *wire;
    struct message message;
} messages[] = {
    { "2|0|" RUNFLEET_VERSION "|none||4096|", { MESSAGE_READY, .room_bytes = 4096 } },
    { "2|0|" RUNFLEET_VERSION "|usage|100%s|0|",
      { MESSAGE_READY, .ready = { ERR_USAGE, "100%s" } } },
    { "2|1|", { MESSAGE_CONNECT, .fd_count = 1 } },
    { "2|2|abc|1|2|10000|4|1|1|/from|1|/to|1|ro|2|a|b|3|{}|acme|1|10.0.0.1|1|1|",
      { MESSAGE_OPEN, .open = { "abc", 1, 2, 10000, 4, 1, LIST("/from"), LIST("/to"), LIST("ro"),
                                LIST("a", "b"), 3, "{}", "acme", LIST("10.0.0.1"), 1, 1 } } },
    { "2|12|", { MESSAGE_JOIN, .fd_count = 1 } },
    { "2|3|2|2|echo||1|A=b|/workspace|500|1|0|0|0|0|0|",
      { MESSAGE_SPAWN,
        .spawn = { STEP_COLLECT, LIST("echo", ""), LIST("A=b"), "/workspace", 500, 1 },
        .fd_count = STREAM_COUNT } },
    { "2|3|0|1|ls|0|/|500|0|0|0|0|0|2|main.py||",
      { MESSAGE_SPAWN,
        .spawn = { STEP_COMMAND, LIST("ls"), .directory = "/", 500, .texts = LIST("main.py", "") },
        .fd_count = STREAM_COUNT } },
    { "2|13|1|", { MESSAGE_MEASURE, .precedes_call = 1 } },
    { "2|14|none||1|2|3|4|7|2|5|{}|",
      { MESSAGE_MEASURED, .closed = { { ERR_NONE }, 1, 2, 3, 4, 7, 2, 5, "{}" } } },
    { "2|4|9|", { MESSAGE_SIGNAL, .signal = 9 } },
    { "2|5|", { .type = MESSAGE_CLOSE } },
    { "2|10|2|10.0.0.1|10.1.0.0/16|", { MESSAGE_DENY, .deny = LIST("10.0.0.1", "10.1.0.0/16") } },
    { "2|6|-1|9|1|command_not_found|no|",
      { MESSAGE_EXITED, .exited = { -1, 9, 1, { ERR_COMMAND_NOT_FOUND, "no" } } } },
    { "2|7|internal_error|oh|1|9223372036854775807|3|4|7|2|5||",
      { MESSAGE_CLOSED, .closed = { { ERR_SYSTEM, "oh" }, 1, INT64_MAX, 3, 4, 7, 2, 5 } } },
};

TEST_ROWS(a_message_has_its_layout_and_survives_the_trip, messages)
{
    DONE(pair_done) struct pair pair = pair_new();
    struct message sent = row->message;
    for (size_t i = 0; i < sent.fd_count; i++)
        sent.fds[i] = pair.near;
    assert_sent_as(&pair, &sent, row->wire);

    AUTO_MESSAGE struct message received = { 0 };
    ck_assert_int_eq(message_send(pair.near, &sent), 0);
    ck_assert_int_eq(message_receive(pair.far, &received), 1);
    assert_sent_as(&pair, &received, row->wire);
}

TEST(a_descriptor_arrives_usable_and_close_on_exec)
{
    DONE(pair_done) struct pair pair = pair_new();
    DONE(pair_done) struct pair slot = pair_new();
    struct message sent = { MESSAGE_CONNECT, .fds = { slot.near }, .fd_count = 1 };
    AUTO_MESSAGE struct message received = { 0 };
    ck_assert_int_eq(message_send(pair.near, &sent), 0);
    fd_close(&slot.near);
    ck_assert_int_eq(message_receive(pair.far, &received), 1);
    ck_assert_int_eq(fcntl(received.fds[0], F_GETFD), FD_CLOEXEC);
    assert_sent_as(&(struct pair){ received.fds[0], slot.far },
                   &(struct message){ .type = MESSAGE_CLOSE }, "2|5|");

    message_done(&received);
    ck_assert_int_eq(message_receive(slot.far, &received), 0);
}

static const char *const malformed[] = {
    "|",
    "2|",
    "0|5|",
    "2|8|",
    "2|-1|",
    "2|5",
    "2|5||",
    "2|4|0|",
    "2|4|65|",
    "2|4|nine|",
    "2|6|256|0|0|none||",
    "2|7|none||1|-1|0|0|0|0|0||",
    "2|6|0|0|0|novel|why|",                        /* An unknown error. */
    "2|1|",                                        /* Without its descriptor. */
    "2|3|0|1|ls|0|/|1|0|0|0|0|0|0|",               /* Likewise. */
    "2|2||0|1|10000|1|0|0|0|0|0|0|0|||0|0|0|",     /* No memory. */
    "2|2||1|1|10000|1|1|/from|0|0|0|0|0|||0|0|0|", /* A mount without a target. */
    "2|2||1|1|10000|1|0|0|0|2|a|",                 /* A list that ends early. */
    "2|2||1|1|10000|1|0|0|0|9999999999|",
};

TEST_ROWS(a_malformed_message_is_refused, malformed)
{
    AUTO_MESSAGE struct message message = { 0 };
    int status = receive_raw(*row, &message);
    int cause = errno;
    ck_assert_int_eq(status, -1);
    ck_assert_int_eq(cause, EPROTO);
}

static const char *const foreign[] = { "1|0|none||", "3|", "2|0|0.0.1|none||" };

TEST_ROWS(a_message_of_another_release_is_told_from_a_malformed_one, foreign)
{
    AUTO_MESSAGE struct message message = { 0 };
    int status = receive_raw(*row, &message);
    int cause = errno;
    ck_assert_int_eq(status, -1);
    ck_assert_int_eq(cause, EPROTONOSUPPORT);
}

static int why_unsent(const struct pair *pair, const struct message *message)
{
    return message_send(pair->near, message) < 0 ? errno : 0;
}

TEST(sending_fails_with_its_cause)
{
    DONE(pair_done) struct pair pair = pair_new();
    AUTO_FREE char *huge = string_format("%*s", (int)MESSAGE_BYTES_MAX, "");
    struct message without_descriptor = { .type = MESSAGE_CONNECT };
    struct message without_program = { MESSAGE_SPAWN, .fd_count = STREAM_COUNT };
    struct message too_long = { MESSAGE_OPEN, .open = { .tree = huge } };
    ck_assert_int_eq(why_unsent(&pair, &without_descriptor), EPROTO);
    ck_assert_int_eq(why_unsent(&pair, &without_program), EPROTO);
    ck_assert_int_eq(why_unsent(&pair, &too_long), EMSGSIZE);
    fd_close(&pair.far);
    ck_assert_int_eq(why_unsent(&pair, &(struct message){ .type = MESSAGE_CLOSE }), EPIPE);
}
