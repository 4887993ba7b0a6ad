#include "worker/sandbox/isolation/reserve.h"

#include "shared/base/file.h"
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
