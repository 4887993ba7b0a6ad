#include "shared/base/socket.h"

#include <poll.h>
#include <sys/socket.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"

#define HEAD_START_MS 250

/* poll() passes over an attempt that has failed, as its descriptor is -1. */
struct attempts {
    struct pollfd each[SOCKET_ADDRESSES_MAX];
    size_t count, open;
    int cause; /* Of the last failure. */
};

static void attempts_done(struct attempts *attempts)
{
    for (size_t i = 0; i < attempts->count; i++)
        fd_close(&attempts->each[i].fd);
}

static bool begin(struct attempts *attempts, const struct addrinfo *target)
{
    AUTO_CLOSE int fd = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, target->ai_addr, target->ai_addrlen) < 0 && errno != EINPROGRESS)) {
        attempts->cause = errno;
        return false;
    }
    attempts->each[attempts->count++] = (struct pollfd){ fd_take(&fd), POLLOUT, 0 };
    attempts->open++;
    return true;
}

/* Waits until an attempt ends, and gives its socket if it has connected. */
static int await_any(struct attempts *attempts, int64_t wait_ms)
{
    if (poll(attempts->each, attempts->count, (int)wait_ms) <= 0)
        return -1;
    for (struct pollfd *each = attempts->each; each < attempts->each + attempts->count; each++) {
        if (!each->revents)
            continue;
        getsockopt(each->fd, SOL_SOCKET, SO_ERROR, &attempts->cause, &(socklen_t){ sizeof(int) });
        if (attempts->cause == 0)
            return fd_take(&each->fd);
        fd_close(&each->fd);
        attempts->open--;
    }
    return -1;
}

int socket_connect_any(const struct addrinfo *targets, int patience_ms)
{
    DONE(attempts_done) struct attempts attempts = { .cause = EDESTADDRREQ };
    int64_t deadline_ms = clock_monotonic_ms() + patience_ms;
    for (int64_t left_ms = patience_ms; left_ms > 0; left_ms = deadline_ms - clock_monotonic_ms()) {
        for (bool has_begun = false; targets && !has_begun && attempts.count < SOCKET_ADDRESSES_MAX;
             targets = targets->ai_next)
            has_begun = begin(&attempts, targets);
        if (attempts.open == 0)
            break;
        int fd = await_any(&attempts, targets && left_ms > HEAD_START_MS ? HEAD_START_MS : left_ms);
        if (fd >= 0)
            return fd;
    }
    errno = attempts.open > 0 ? ETIMEDOUT : attempts.cause;
    return -1;
}
