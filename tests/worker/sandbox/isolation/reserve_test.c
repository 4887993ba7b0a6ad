#include "worker/sandbox/isolation/reserve.h"

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "tests/support/test.h"

static const struct {
    int64_t limit_mib, share_mib;
} shares[] = {
    { 100, 75 },
    { 512, 384 },
    { 1536, 1408 },
    { 65536, 65408 },
};

TEST_ROWS(runs_leave_a_quarter_and_at_most_128_mib, shares)
{
    ck_assert_int_eq(reserve_share_of_runs(row->limit_mib << 20), row->share_mib << 20);
}

static const struct {
    const char *above, *own, *of_runs;
} limits[] = {
    { "max\n", "max\n", "" },
    { "400\n", "max\n", "300" },
    { "400\n", "800\n", "300" },
    { "800\n", "400\n", "300" },
};

TEST_ROWS(on_v2_the_lowest_limit_on_the_way_up_counts, limits)
{
    AUTO_FREE char *top = test_folder();
    test_write(top, "cgroup.procs", "");
    test_write(top, "own/cgroup.procs", "");
    test_write(top, "memory.max", row->above);
    test_write(top, "own/memory.max", row->own);
    test_write(top, "own/runs/memory.max", "");
    AUTO_CLOSE int top_fd = folder_open(AT_FDCWD, top);
    AUTO_CLOSE int own_fd = folder_open(top_fd, "own");
    AUTO_CLOSE int runs_fd = folder_open(own_fd, "runs");
    const struct cgroups cgroups = { 1, .own_fds = { own_fd }, .bases = { { .fd = runs_fd } } };
    ck_assert_int_eq(reserve_keep(&cgroups), 0);

    struct error err;
    AUTO_BUFFER struct buffer written = { 0 };
    ck_assert_int_eq(file_read(runs_fd, "memory.max", KIB, &written, &err), 0);
    ck_assert_str_eq(buffer_text(&written), row->of_runs);
}

#define V1 "4:memory:/pod/own\n0::/\n", "cgroup cgroup rw,memory"
#define V2 "0::/pod/own\n", "cgroup2 cgroup2 rw"

static const struct {
    const char *memberships, *file_system;
    const char *file, *content;
    int64_t host_mib, share_mib;
} places[] = {
    { V2, "pod/own/memory.max", "536870912\n", 24576, 368 },
    /* The cgroups beneath it have no memory.max at all. */
    { V2, "memory.max", "4294967296\n", 24576, 3952 },
    { V2, "pod/memory.max", "max\n", 24576, 23552 },
    { V2, "pod/memory.max", "4294967296\n", 2048, 1536 },
    { V1, "pod/own/memory.stat", "cache 0\nhierarchical_memory_limit 536870912\n", 24576, 368 },
    { V1, "pod/own/memory.stat", "cache 0\nhierarchical_memory_limit 9223372036854771712\n", 1024,
      768 },
    { "", "tmpfs tmpfs rw", "memory.max", "536870912\n", 8192, 7168 },
};

TEST_ROWS(runs_get_what_the_cgroup_or_the_host_has_less_a_reserve, places)
{
    AUTO_FREE char *top = test_folder();
    test_write(top, "cgroup.procs", "");
    test_write(top, "pod/cgroup.procs", "");
    test_write(top, "pod/own/cgroup.procs", "");
    test_write(top, row->file, row->content);
    AUTO_FREE char *mounts = string_format("30 20 0:26 / %s rw - %s\n", top, row->file_system);
    ck_assert_int_eq(reserve_share_in_cgroup(row->memberships, mounts, row->host_mib << 20),
                     row->share_mib << 20);
}
