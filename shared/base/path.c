#include "shared/base/path.h"

#include <string.h>

#include "shared/base/buffer.h"
#include "shared/base/text.h"

char *path_normalise(const char *path)
{
    AUTO_BUFFER struct buffer clean = { 0 };
    bool absolute = path[0] == '/';

    while (*(path += strspn(path, "/"))) {
        struct slice component = { path, strcspn(path, "/") };
        path += component.size;
        if (slice_equal(component, slice_of("..")))
            return NULL;
        if (slice_equal(component, slice_of(".")))
            continue;
        if (absolute || clean.size > 0)
            buffer_add_char(&clean, '/');
        buffer_add_slice(&clean, component);
    }
    if (clean.size == 0)
        buffer_add_char(&clean, absolute ? '/' : '.');
    return buffer_take_text(&clean);
}

const char *path_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    if (!rest || *rest == '\0' || strcmp(folder, "/") == 0)
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

static bool is_here(const char *path)
{
    return *path == '\0' || strcmp(path, ".") == 0;
}

char *path_join(const char *folder, const char *name)
{
    if (is_here(name))
        return string_copy(folder);
    if (is_here(folder))
        return string_copy(name);
    return string_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return string_copy(".");
    return memory_copy(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_last(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
