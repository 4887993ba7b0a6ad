#include "worker/warm/order.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(ORDER_FDS_MAX * sizeof(int))];
};

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count > 0)
        fd_close(&descriptors->items[--descriptors->count]);
}

int order_send(int socket_fd, const void *bytes, size_t size, const struct descriptors *descriptors)
{
    union control control = { .space = { 0 } };
    struct msghdr header = { .msg_iov = &(struct iovec){ (void *)bytes, size }, .msg_iovlen = 1 };
    if (descriptors) {
        size_t fd_bytes = descriptors->count * sizeof(int);
        control.header.cmsg_len = CMSG_LEN(fd_bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), descriptors->items, fd_bytes);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &header, MSG_NOSIGNAL)) == (ssize_t)size ? 0 : -1;
}

int order_receive(int socket_fd, void *ret_bytes, size_t size, struct descriptors *descriptors)
{
    union control control;
    struct msghdr header = {
        .msg_iov = &(struct iovec){ ret_bytes, size },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = descriptors ? CMSG_LEN(sizeof descriptors->items) : 0,
    };
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *part = received > 0 ? CMSG_FIRSTHDR(&header) : NULL;
    if (descriptors && part && part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
        descriptors->count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(descriptors->items, CMSG_DATA(part), descriptors->count * sizeof(int));
    }
    return received == (ssize_t)size && !(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) ? 0 : -1;
}
