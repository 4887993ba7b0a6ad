#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "worker/sandbox/guest/helper.h"

/* Resolves the part that exists. A link that leads to nothing fails with ENOENT. */
static char *resolve_existing(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 || errno != ENOENT)
        return realpath(path, NULL);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real = resolve_existing(parent);
    return real ? path_join(real, path_last(path)) : NULL;
}

int helper_resolve(const char *path, char **ret_path, struct error *err)
{
    AUTO_FREE char *top = getcwd(NULL, 0);
    AUTO_FREE char *real = top ? resolve_existing(path) : NULL;
    const char *inner = real ? path_within(real, top) : NULL;
    if (!real && errno != ENOENT)
        return error_errno(err, ERR_SYSTEM, "find %.300s", path);
    if (!inner)
        return error_set(err, ERR_MALFORMED,
                         "%.300s leads through a link to nothing, or out of the workspace; remove "
                         "the link, or name another path",
                         path);
    *ret_path = string_copy(*inner ? inner : ".");
    return 0;
}
