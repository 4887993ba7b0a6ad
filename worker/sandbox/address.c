#include "worker/sandbox/address.h"

#include <string.h>
#include <sys/socket.h>

#include "shared/base/file.h"

int address_of_socket(const char *path, struct sockaddr_un *ret_address, struct error *err)
{
    size_t size = strlen(path);
    if (size == 0 || size >= sizeof ret_address->sun_path)
        return error_set(err, ERR_USAGE, "--launcher-socket must be a path of 1 to %zu bytes",
                         sizeof ret_address->sun_path - 1);
    *ret_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    memcpy(ret_address->sun_path, path, size + 1);
    return 0;
}

int address_connect(const struct sockaddr_un *address)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return -1;
    return fd_take(&fd);
}

int address_peer(int socket_fd, uid_t *ret_uid)
{
    struct ucred peer;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
        return -1;
    *ret_uid = peer.uid;
    return 0;
}
