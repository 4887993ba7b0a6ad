#include "worker/sandbox/warm/fork_protocol.h"

#include "shared/base/file.h"
#include "worker/sandbox/packet.h"

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count > 0)
        fd_close(&descriptors->items[--descriptors->count]);
}

int warm_send(int socket_fd, const void *bytes, size_t size, const struct descriptors *descriptors)
{
    return packet_send(socket_fd, (struct slice){ bytes, size },
                       descriptors ? descriptors->items : NULL,
                       descriptors ? descriptors->count : 0);
}

int warm_receive(int socket_fd, void *ret_bytes, size_t size, struct descriptors *descriptors)
{
    struct descriptors none = { 0 };
    if (descriptors)
        descriptors->count = CONFINEMENT_FDS_MAX;
    else
        descriptors = &none;
    ssize_t received =
        packet_receive(socket_fd, ret_bytes, size, descriptors->items, &descriptors->count);
    return received == (ssize_t)size ? 0 : -1;
}
