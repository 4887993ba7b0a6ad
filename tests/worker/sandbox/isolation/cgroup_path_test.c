#include "worker/sandbox/isolation/cgroup_path.h"

#include "tests/support/test.h"

#define PROC "22 1 0:5 / /proc rw - proc proc rw\n"
#define V2(root, place)                                                                            \
    "30 24 0:26 " root " " place " rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1(root, controllers)                                                                      \
    "31 24 0:27 " root " /cg/" controllers " rw - cgroup cgroup rw," controllers "\n"
#define HYBRID_GROUPS "4:cpuset:/s\n3:cpu,cpuacct:/c\n2:memory:/m\n1:name=systemd:/n\n0::/u\n"
#define HYBRID_MOUNTS                                                                              \
    V2("/", "/cg/unified") V1("/", "cpu,cpuacct") V1("/", "cpuset") V1("/", "memory")

static const struct {
    const char *memberships, *mounts, *controller, *path;
} layouts[] = {
    { "0::/system.slice/a.service\n", V2("/", "/cg") PROC, "", "/cg/system.slice/a.service" },
    { "0::/a:b\n", V2("/", "/cg"), "", "/cg/a:b" },
    { "0::/a\n", V2("/", "/cg"), "memory", NULL },
    { "0::/a\n", V2("/", "/old") V2("/", "/new"), "", "/new/a" },
    { HYBRID_GROUPS, HYBRID_MOUNTS, "memory", "/cg/memory/m" },
    { HYBRID_GROUPS, HYBRID_MOUNTS, "cpu", "/cg/cpu,cpuacct/c" },
    { HYBRID_GROUPS, HYBRID_MOUNTS, "", "/cg/unified/u" },
    { HYBRID_GROUPS, HYBRID_MOUNTS, "pids", NULL },
    { HYBRID_GROUPS, PROC V1("/", "cpuset"), "cpu", NULL },
    /* Containers: with a cgroup namespace, with only their part mounted, and seen from outside. */
    { "0::/\n", V2("/", "/cg"), "", "/cg" },
    { "2:memory:/docker/ab\n", V1("/docker/ab", "memory"), "memory", "/cg/memory" },
    { "0::/docker/ab/job\n", V2("/docker/ab", "/cg"), "", "/cg/job" },
    { "0::/docker/abc\n", V2("/docker/ab", "/cg"), "", NULL },
    { "0::/../other\n", V2("/", "/cg"), "", NULL },
    { "junk\n0::/a\n", V2("/", "/cg") "a short line\n", "", "/cg/a" },
    { "", "", "", NULL },
};

TEST_ROWS(a_process_finds_its_cgroup_in_each_layout, layouts)
{
    AUTO_FREE char *path = cgroup_own_path(row->memberships, row->mounts, row->controller);
    ck_assert_pstr_eq(path, row->path);
}
