/* One packet of a SOCK_SEQPACKET socket, with descriptors. Both leave the cause in errno. */
#pragma once

#include <sys/types.h>

#include "shared/base/buffer.h"

#define PACKET_FDS_MAX 8

int packet_send(int socket_fd, struct slice bytes, const int *fds, size_t fd_count);

/* Gives the packet's size, or 0 at the end. `*fd_count` is the room in `fds`, and becomes the
 * number received. The caller closes those, even after EPROTO, which means that something did not
 * fit. */
ssize_t packet_receive(int socket_fd, void *bytes, size_t room, int *fds, size_t *fd_count);
/* Drops what comes until the peer hangs up. To close a socket with a packet unread would make the
 * peer's next read fail, even if our last packet still waits for it. */
void packet_await_hangup(int socket_fd);
