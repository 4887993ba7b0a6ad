/* What a launcher accepts it can send on, and a second pass changes nothing. The input's first line
 * has a character for each descriptor that comes along, and each other line is a field. */
#include <sys/socket.h>

#include "shared/base/file.h"
#include "tests/fuzz/fuzz.h"
#include "worker/sandbox/protocol.h"

#define DESCRIPTORS_MAX (STREAM_COUNT + 1)

static void send_raw(int socket_fd, struct slice bytes, size_t fd_count)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
    } control = { .space = { 0 } }; /* So each descriptor is standard input. */
    control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    struct msghdr header = {
        .msg_iov = &(struct iovec){ (void *)bytes.data, bytes.size },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = fd_count > 0 ? CMSG_SPACE(fd_count * sizeof(int)) : 0,
    };
    REQUIRE(sendmsg(socket_fd, &header, 0) == (ssize_t)bytes.size);
}

/* Sends `message`, and receives it again. Gives the bytes that travelled. */
static struct buffer pass(int from, int to, const struct message *message,
                          struct message *ret_message)
{
    struct buffer bytes = { 0 };
    REQUIRE(message_send(from, message) == 0);
    ssize_t size = recv(to, buffer_reserve(&bytes, 16 * KIB), 16 * KIB, MSG_PEEK);
    REQUIRE(size > 0 && message_receive(to, ret_message) == 1);
    buffer_commit(&bytes, (size_t)size);
    return bytes;
}

void fuzz(struct slice input)
{
    size_t fd_count = fuzz_take_line(&input).size;
    AUTO_BUFFER struct buffer fields = { 0 };
    for (size_t i = 0; i < input.size; i++)
        buffer_add_char(&fields, (char)(input.data[i] == '\n' ? '\0' : input.data[i]));
    if (fields.size == 0 || fd_count > DESCRIPTORS_MAX)
        return;

    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0);
    AUTO_CLOSE int from = pair[0];
    AUTO_CLOSE int to = pair[1];
    AUTO_MESSAGE struct message first = { 0 };
    send_raw(from, buffer_slice(&fields), fd_count);
    if (message_receive(to, &first) < 0) {
        REQUIRE(errno == EPROTO || errno == EPROTONOSUPPORT);
        return;
    }
    REQUIRE(first.fd_count == fd_count);

    AUTO_MESSAGE struct message second = { 0 };
    AUTO_MESSAGE struct message third = { 0 };
    AUTO_BUFFER struct buffer once = pass(from, to, &first, &second);
    AUTO_BUFFER struct buffer twice = pass(from, to, &second, &third);
    REQUIRE(slice_equal(buffer_slice(&once), buffer_slice(&twice)));
}
