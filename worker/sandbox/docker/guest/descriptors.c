/* In place of the C library's close_range(), as a container may lack that system call: gVisor takes
 * no range that ends past INT_MAX, and an engine's kernel or seccomp profile may be too old. */
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The guest inherits only its streams, and opens a dozen more. */
#define DESCRIPTORS_MAX 256

int close_range(unsigned first, unsigned last, int flags) /* NOLINT(*parameter-name) */
{
    if (syscall(SYS_close_range, first, last < INT_MAX ? last : INT_MAX, flags) == 0)
        return 0;
    if (flags != 0)
        return -1;
    for (unsigned fd = first; fd <= last && fd < DESCRIPTORS_MAX; fd++)
        close((int)fd);
    return 0;
}
