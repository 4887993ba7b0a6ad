#include "shared/record/mount.h"

#include <unistd.h>

#include "tests/support/test.h"

/* A path of NULL is a refusal. */
static const struct {
    const char *text, *path;
    bool writable;
} grants[] = {
    { "/data", "/data", false },    { "/data//in/:ro", "/data/in", false },
    { "/data:rw", "/data", true },  { "/a:b", "/a:b", false },
    { "./in:rw", "/usr/in", true }, { "", NULL, false },
    { ":rw", NULL, false },         { "/data/../x", NULL, false },
};

TEST_ROWS(a_grant_is_an_absolute_path_and_a_mode, grants)
{
    DONE(grant_done) struct grant grant = { 0 };
    AUTO_FREE char *here = get_current_dir_name();
    struct error err;
    ck_assert_int_eq(chdir("/usr"), 0);
    AUTO_STRINGS struct strings added = { 0 };
    int status = grant_add(&added, row->text, &err);
    ck_assert_int_eq(chdir(here), 0);
    if (!row->path)
        ASSERT_FAILS(status, ERR_USAGE, "PATH or PATH:rw");
    else
        ck_assert_int_eq(grant_parse(added.items[0], &grant, &err), 0);
    ck_assert_pstr_eq(grant.path, row->path);
    ck_assert_int_eq(grant.mode == MOUNT_WRITE, row->writable);
}

static const struct {
    const char *source;
    bool writable;
    const char *grant;
} mounts[] = {
    { "/data", false, "/data" },
    { "/data/out/x", false, "/data/out/x" },
    { "/data/./out/y", true, "/data/out" },
    { "/data", true, NULL },
    { "/database", false, NULL },
    { "/data/../x", false, NULL },
    { "data", false, NULL },
    { "/", false, NULL },
};

TEST_ROWS(a_mount_gets_the_narrowest_grant_that_covers_it, mounts)
{
    AUTO_STRINGS struct strings given = { 0 };
    strings_add_split(&given, "/data/out:rw /data /data/out/x:rw", ' ');
    DONE(grant_done) struct grant grant = { 0 };
    struct error err;
    int status =
        grant_find(&given, row->source, row->writable ? MOUNT_WRITE : MOUNT_READ, &grant, &err);
    if (!row->grant)
        ASSERT_FAILS(status, ERR_MOUNT_NOT_ALLOWED, "--allow-mount");
    ck_assert_pstr_eq(grant.path, row->grant);
}

static const char *const free_targets[] = { "/data", "/tmp/in", "/workspace/in", "/library" };
static const char *const taken_targets[] = {
    "", "data", "/", "/tmp/", "/workspace", "//usr/lib", "/proc", "/./etc/x", "/data/../dev",
};

TEST_ROWS(a_mount_may_go_where_the_sandbox_has_nothing, free_targets)
{
    struct error err;
    ASSERT_OK(mount_check_target(*row, &err));
}

TEST_ROWS(a_mount_may_not_hide_the_sandboxs_own_folders, taken_targets)
{
    struct error err;
    ASSERT_FAILS(mount_check_target(*row, &err), ERR_MOUNT_NOT_ALLOWED, "nothing can be mounted");
}

static const struct {
    const char *path;
    bool is_blocked;
} sources[] = {
    { "/home/a/.ssh", true },       { "/home/a/.ssh/keys", true }, { "/srv/tls.pem", true },
    { "/a/.kube/config", true },    { "/.kube/config/x", true },   { "/a/.kube", false },
    { "/a/kube/config", false },    { "/config", false },          { "/a/.SSH", false },
    { "/a/.kube/x/config", false }, { "/a/my.ssh", false },        { "/", false },
};

TEST_ROWS(a_pattern_blocks_a_whole_name_or_a_run_of_names, sources)
{
    AUTO_STRINGS struct strings blocked = { 0 };
    strings_add_split(&blocked, ".ssh *.pem .kube/config", ' ');
    struct error err;
    ck_assert_int_eq(mount_check_source(&blocked, row->path, &err), row->is_blocked ? -1 : 0);
}
