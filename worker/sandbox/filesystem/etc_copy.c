#include "worker/sandbox/filesystem/etc_copy.h"

#include <fts.h>
#include <limits.h>
#include <md5.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/filesystem/etc_rules.h"
#include "worker/sandbox/filesystem/git_config.h"
#include "worker/sandbox/filesystem/shown.h"
#include "worker/sandbox/network/network.h"

#define ETC "/etc"
#define DATABASE_BYTES_MAX (64 * MIB)
#define ETC_FILE_BYTES_MAX (16 * MIB)

/* The sandbox's own, where the operator does not show the host's. */
static const char *const own_files[][2] = {
    { "gitconfig", GIT_CONFIG_TEXT },
    { "hostname", RUN_HOST_NAME "\n" },
    { "hosts", RUN_HOSTS_FILE },
    { "timezone", "Etc/UTC\n" },
};
static const char *const own_links[][2] = {
    { "localtime", "/usr/share/zoneinfo/Etc/UTC" },
    { "mtab", "/proc/self/mounts" },
};
/* These are never the host's, as they would not fit the sandbox. */
static const char *const files_of_slot[] = { "group", "nsswitch.conf", "passwd", "resolv.conf" };

struct copy {
    const struct strings *shown;
    struct map shipped;
    struct strings links; /* They are judged last, when the files are known. */
};

static void copy_done(struct copy *copy)
{
    map_clear(&copy->shipped, free);
    strings_done(&copy->links);
}

static int read_database(const char *path, void (*parse)(const char *text, struct map *shipped),
                         struct map *shipped, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : fd_read_all(fd, DATABASE_BYTES_MAX, &text) < 0)
        return error_unavailable(err, "read %s, which says what packages ship in /etc", path);
    parse(buffer_text(&text), shipped);
    return 0;
}

static bool has_md5(struct slice content, const char *md5)
{
    char digits[MD5_DIGEST_STRING_LENGTH];
    return text_equal(MD5Data((const uint8_t *)content.data, content.size, digits), md5);
}

static bool is_named(const struct copy *copy, const char *path)
{
    for (size_t i = 0; i < copy->shown->count; i++)
        if (path_within(path, copy->shown->items[i]))
            return true;
    return false;
}

/* Gives the place in the copy, after making the folders that lead to it. */
static const char *make_way(const char *path)
{
    const char *inner = path_within(path, ETC);
    AUTO_FREE char *parent = path_parent(inner);
    AUTO_CLOSE int fd = folder_open_beneath(AT_FDCWD, parent, true);
    return inner;
}

/* Caches of compiled Python and of fonts are checked against the times of their sources. */
static int write_file(const char *path, const struct stat *status, struct slice content,
                      struct error *err)
{
    const char *inner = make_way(path);
    const struct timespec times[] = { status->st_atim, status->st_mtim };
    if (faccessat(AT_FDCWD, inner, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (file_create(AT_FDCWD, inner, status->st_mode & 0755, content, err) < 0)
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "copy /etc for the sandbox");
    return utimensat(AT_FDCWD, inner, times, 0) < 0 ? error_unavailable(err, "copy %s", path) : 0;
}

static int copy_file(const struct copy *copy, const char *path, struct error *err)
{
    const char *md5 = map_get(&copy->shipped, slice_of(path));
    bool is_wanted = is_named(copy, path);
    bool is_public = etc_is_public(path);
    if (!is_wanted && !is_public && !md5)
        return 0;

    struct stat status;
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !(status.st_mode & S_IROTH))
        return 0;
    if (fd_read_all(fd, ETC_FILE_BYTES_MAX, &content) < 0)
        return error_unavailable(err, "copy %s for the sandbox", path);

    struct slice bytes = buffer_slice(&content);
    if (is_wanted || (!etc_holds_a_key(bytes) && (is_public || has_md5(bytes, md5))))
        return write_file(path, &status, bytes, err);
    log_debug("runs do not see %s, which is edited or holds a key; see --show-path", path);
    return 0;
}

static bool is_open_to_all(const struct stat *folder)
{
    return (folder->st_mode & S_IROTH) && (folder->st_mode & S_IXOTH);
}

static bool is_passed_over(const struct copy *copy, const FTSENT *entry)
{
    const char *path = entry->fts_path;
    return text_equal(path, ETC_ALTERNATIVES) ||
           (entry->fts_info == FTS_D && !is_open_to_all(entry->fts_statp)) ||
           (etc_is_private(path) && !is_named(copy, path));
}

/* If `top` itself is a link, this follows it. */
static int copy_tree(struct copy *copy, const char *top, struct error *err)
{
    char *tops[] = { (char *)top, NULL };
    FTS *walk = memory_checked(fts_open(tops, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL));
    int status = 0;
    for (FTSENT *entry; status == 0 && (entry = fts_read(walk));) {
        if (is_passed_over(copy, entry))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_SL)
            strings_add(&copy->links, entry->fts_path);
        else if (entry->fts_info == FTS_F)
            status = copy_file(copy, entry->fts_path, err);
    }
    fts_close(walk);
    return status;
}

static bool can_be_followed(const struct copy *copy, const char *link)
{
    AUTO_FREE char *real = realpath(link, NULL);
    const char *inner = real ? path_within(real, ETC) : NULL;
    if (inner)
        return access(inner, F_OK) == 0;
    return real && shown_includes(copy->shown, real);
}

static int add_link(const char *target, const char *inner, struct error *err)
{
    if (symlink(target, inner) < 0 && errno != EEXIST)
        return error_unavailable(err, "create /etc/%s in the sandbox", inner);
    return 0;
}

static int copy_links(const struct copy *copy, struct error *err)
{
    for (size_t i = 0; i < copy->links.count; i++) {
        const char *link = copy->links.items[i];
        char target[PATH_MAX] = "";
        if (can_be_followed(copy, link) && readlink(link, target, sizeof target - 1) > 0 &&
            add_link(target, make_way(link), err) < 0)
            return -1;
    }
    return 0;
}

static int link_to_slot(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(files_of_slot); i++) {
        AUTO_FREE char *target = path_join(ETC_OF_SLOT, files_of_slot[i]);
        if (add_link(target, files_of_slot[i], err) < 0)
            return -1;
    }
    return 0;
}

static int add_own(struct error *err)
{
    const struct stat status = { .st_mode = 0644 };
    for (size_t i = 0; i < ARRAY_LENGTH(own_files); i++) {
        AUTO_FREE char *path = path_join(ETC, own_files[i][0]);
        if (write_file(path, &status, slice_of(own_files[i][1]), err) < 0)
            return -1;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(own_links); i++)
        if (add_link(own_links[i][1], own_links[i][0], err) < 0)
            return -1;
    return 0;
}

/* Where two would have the same name, the first stays. */
int etc_copy(const struct strings *shown, struct error *err)
{
    DONE(copy_done) struct copy copy = { .shown = shown };
    if (read_database("/var/lib/dpkg/status", etc_read_dpkg_status, &copy.shipped, err) < 0 ||
        read_database("/var/lib/ucf/hashfile", etc_read_ucf_hashes, &copy.shipped, err) < 0 ||
        link_to_slot(err) < 0)
        return -1;
    if (mkdir(path_within(ETC_ALTERNATIVES, ETC), 0755) < 0)
        return error_unavailable(err, "create " ETC_ALTERNATIVES " in the sandbox");
    for (size_t i = 0; i < shown->count; i++)
        if (path_within(shown->items[i], ETC) && copy_tree(&copy, shown->items[i], err) < 0)
            return -1;
    if (copy_tree(&copy, ETC, err) < 0 || copy_links(&copy, err) < 0)
        return -1;
    return add_own(err);
}
