#include "worker/sandbox/isolation/cgroup_path.h"

#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/strings.h"
#include "shared/base/text.h"

#define PROC_FILE_BYTES_MAX (16 * MIB)

int cgroup_read_own(struct buffer *memberships, struct buffer *mounts, struct error *err)
{
    if (file_read(AT_FDCWD, "/proc/self/cgroup", PROC_FILE_BYTES_MAX, memberships, err) < 0)
        return -1;
    return file_read(AT_FDCWD, "/proc/self/mountinfo", PROC_FILE_BYTES_MAX, mounts, err);
}

static bool lists(const char *commas, const char *word)
{
    AUTO_STRINGS struct strings words = { 0 };
    strings_add_split(&words, commas, ',');
    return *word ? strings_contain(&words, word) : words.count == 0;
}

/* A line is ID:CONTROLLERS:PATH. */
static char *find_membership(const char *memberships, const char *controller)
{
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, memberships, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *controllers = strchr(lines.items[i], ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        if (lists(controllers, controller))
            return path_normalise(path);
    }
    return NULL;
}

static bool is_octal(char digit)
{
    return digit >= '0' && digit <= '7';
}

/* mountinfo writes a space, a tab, a newline and a backslash as \040 and the like. */
static const char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (from[0] == '\\' && is_octal(from[1]) && is_octal(from[2]) && is_octal(from[3])) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

bool cgroup_is_top(const char *memberships)
{
    AUTO_FREE char *own = find_membership(memberships, "");
    return text_equal(own, "/");
}

/* A line is ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS ... - TYPE SOURCE OPTIONS. */
char *cgroup_own_path(const char *memberships, const char *mounts, const char *controller)
{
    AUTO_FREE char *own = find_membership(memberships, controller);
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, mounts, '\n');
    for (size_t i = lines.count; own && i-- > 0;) {
        AUTO_STRINGS struct strings fields = { 0 };
        strings_add_split(&fields, lines.items[i], ' ');
        if (fields.count < 10)
            continue;
        const char *type = fields.items[fields.count - 3];
        const char *options = fields.items[fields.count - 1];
        const char *inner = path_within(own, unescape(fields.items[3]));
        if (inner && (*controller ? text_equal(type, "cgroup") && lists(options, controller)
                                  : text_equal(type, "cgroup2")))
            return path_join(unescape(fields.items[4]), inner);
    }
    return NULL;
}
