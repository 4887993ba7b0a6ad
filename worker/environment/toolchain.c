#include "worker/environment/toolchain.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include "shared/base/file.h"
#include "shared/base/path.h"

/* These files change when a library or its headers are installed, removed or upgraded. */
static const char *const inventories[] = {
    "/var/lib/dpkg/status",      "/lib/apk/db/installed",
    "/var/lib/rpm/rpmdb.sqlite", "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/etc/ld.so.cache",
};
static const char *const folders[] = { "/usr/local/bin", "/usr/bin" };
static const char *const programs[] = {
    "cc", "c++", "gcc", "clang", "ld", "make", "cmake", "go", "rustc", "javac", "node",
};

/* Reads a piece at a time, as a compiler may be larger than all the worker's other memory. */
static void add_file(struct buffer *summary, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    buffer_printf(summary, "\n%s ", path);
    for (ssize_t size = fd; size >= 0;) {
        AUTO_BUFFER struct buffer piece = { 0 };
        if ((size = fd_read_some(fd, MIB, &piece)) == 0)
            break;
        buffer_add_text(summary, digest_of(buffer_slice(&piece)).text);
    }
}

struct digest toolchain_digest(const char *python)
{
    AUTO_BUFFER struct buffer summary = { 0 };
    buffer_add_text(&summary, gnu_get_libc_version());
    add_file(&summary, "/etc/os-release");
    add_file(&summary, python);
    for (size_t i = 0; i < ARRAY_LENGTH(inventories); i++)
        add_file(&summary, inventories[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        for (size_t j = 0; j < ARRAY_LENGTH(programs); j++) {
            AUTO_FREE char *path = path_join(folders[i], programs[j]);
            add_file(&summary, path);
        }
    }
    return digest_of(buffer_slice(&summary));
}

char *toolchain_architecture(void)
{
    struct utsname names = { 0 };
    uname(&names);
    return string_copy(names.machine);
}
