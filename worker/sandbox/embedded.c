#include "worker/sandbox/embedded.h"

#include <sys/mman.h>

#include "shared/base/file.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

int embedded_open(const char *name, struct slice bytes, bool is_program)
{
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    AUTO_CLOSE int fd = memfd_create(name, flags | (is_program ? MFD_EXEC : 0));
    if (fd < 0 && errno == EINVAL) /* Before Linux 6.3 every such file could be executed. */
        fd = memfd_create(name, flags);
    if (fd < 0 || fd_write_all(fd, bytes) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return -1;
    return fd_take(&fd);
}
