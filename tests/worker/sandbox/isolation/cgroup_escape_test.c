#include "tests/support/test.h"
#include "worker/sandbox/isolation/cgroup_path.h"

#define V2(root, place) "30 24 0:26 " root " " place " rw - cgroup2 cgroup2 rw\n"

static const struct {
    const char *memberships, *mounts, *path;
} escapes[] = {
    { "0::/a\n", V2("/", "/c\\040g"), "/c g/a" },
    { "0::/a b/c\n", V2("/a\\040b", "/cg"), "/cg/c" },
    { "0::/a\\x2db.scope\n", V2("/a\\134x2db.scope", "/cg"), "/cg" },
    { "0::/\n", V2("/", "/c\\134040\\04"), "/c\\040\\04" },
};

TEST_ROWS(the_escapes_of_mountinfo_are_decoded_once, escapes)
{
    AUTO_FREE char *path = cgroup_own_path(row->memberships, row->mounts, "");
    ck_assert_pstr_eq(path, row->path);
}
