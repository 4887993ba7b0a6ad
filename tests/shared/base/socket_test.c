#include "shared/base/socket.h"

#include <arpa/inet.h>
#include <poll.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

/* Each letter is an address of our own: one that is open, refuses, or is silent. */
static const struct {
    const char *addresses;
    int reached; /* Its index, or -1. */
    int cause;
} hosts[] = {
    { "o", 0, 0 },           { "oo", 0, 0 },   { "ro", 1, 0 },
    { "so", 1, 0 },          { "srso", 3, 0 }, { "rr", -1, ECONNREFUSED },
    { "rs", -1, ETIMEDOUT },
};

/* The kernel drops what comes to a listener whose queue is full. The test's end closes all. */
static void make_address(char kind, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, (void *)address, sizeof *address), 0);
    ck_assert_int_eq(getsockname(fd, (void *)address, &(socklen_t){ sizeof *address }), 0);
    if (kind != 'r')
        ck_assert_int_eq(listen(fd, 0), 0);
    if (kind != 's')
        return;
    ck_assert_int_eq(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)address, sizeof *address), 0);
    ck_assert_int_eq(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
}

TEST_ROWS(an_address_that_is_silent_does_not_use_up_the_time_of_the_next, hosts)
{
    struct sockaddr_in addresses[4];
    struct addrinfo targets[4];
    for (size_t i = 0; row->addresses[i]; i++) {
        make_address(row->addresses[i], &addresses[i]);
        targets[i] = (struct addrinfo){ .ai_family = AF_INET,
                                        .ai_addr = (void *)&addresses[i],
                                        .ai_addrlen = sizeof addresses[i],
                                        .ai_next = row->addresses[i + 1] ? &targets[i + 1] : NULL };
    }
    AUTO_CLOSE int fd = socket_connect_any(targets, row->cause == ETIMEDOUT ? 500 : 30000);
    if (row->reached < 0) {
        int cause = errno;
        ck_assert_int_eq(fd, -1);
        ck_assert_int_eq(cause, row->cause);
        return;
    }
    struct sockaddr_in peer = { 0 };
    ck_assert_int_eq(getpeername(fd, (void *)&peer, &(socklen_t){ sizeof peer }), 0);
    ck_assert_int_eq(peer.sin_port, addresses[row->reached].sin_port);
}
