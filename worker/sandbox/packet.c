#include "worker/sandbox/packet.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

int packet_send(int socket_fd, struct slice bytes, const int *fds, size_t fd_count)
{
    assert(fd_count <= PACKET_FDS_MAX);
    union control control = { .space = { 0 } };
    struct msghdr header = { .msg_iov = &(struct iovec){ (char *)bytes.data, bytes.size },
                             .msg_iovlen = 1 };
    if (fd_count > 0) {
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds, fd_count * sizeof(int));
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &header, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

ssize_t packet_receive(int socket_fd, void *bytes, size_t room, int *fds, size_t *fd_count)
{
    assert(*fd_count <= PACKET_FDS_MAX);
    union control control;
    struct msghdr header = {
        .msg_iov = &(struct iovec){ bytes, room },
        .msg_iovlen = 1,
        .msg_control = &control,
        /* Without padding, which holds another. */
        .msg_controllen = *fd_count > 0 ? CMSG_LEN(*fd_count * sizeof(int)) : 0,
    };
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *part = size >= 0 ? CMSG_FIRSTHDR(&header) : NULL;
    *fd_count = 0;
    if (part && part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
        *fd_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(part), *fd_count * sizeof(int));
    }
    if (size < 0 || !(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return size;
    explicit_bzero(bytes, (size_t)size);
    errno = EPROTO;
    return -1;
}

void packet_await_hangup(int socket_fd)
{
    char byte;
    while (recv(socket_fd, &byte, 1, 0) > 0)
        continue;
}
