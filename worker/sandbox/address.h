/* The Unix socket between a worker and a sidecar, as both ends see it. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "shared/base/error.h"

/* Fails with ERR_USAGE. */
int address_of_socket(const char *path, struct sockaddr_un *ret_address, struct error *err);

/* Both leave the cause in errno. */
int address_connect(const struct sockaddr_un *address);
/* The user that the other end was when it connected or began to listen. */
int address_peer(int socket_fd, uid_t *ret_uid);
