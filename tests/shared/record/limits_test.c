#include "shared/record/limits.h"

#include "tests/support/test.h"

TEST(where_nothing_is_stated_the_defaults_hold)
{
    struct limits none = limits_read(NULL);
    struct limits resolved = limits_resolve(&none, &none, &none);
    AUTO_JSON struct json *written = limits_to_json(&resolved);
    assert_json(
        written,
        "{`timeout_seconds`:300,`memory_mb`:512,`cpu_cores`:1,`max_processes`:512,`disk_mb`:256}");
}

TEST(only_stated_limits_are_written)
{
    AUTO_JSON struct json *stated = test_json("{`disk_mb`:8.0,`cpu_cores`:0.5,`other`:1}");
    struct limits limits = limits_read(stated);
    AUTO_JSON struct json *written = limits_to_json(&limits);
    assert_json(written, "{`cpu_cores`:0.5,`disk_mb`:8}");
}

static const struct {
    enum limit limit;
    double unit, request, ceiling, resolved;
} contests[] = {
    { LIMIT_MEMORY_MB, 100, 50, 0, 50 },      { LIMIT_MEMORY_MB, 100, 200, 0, 100 },
    { LIMIT_MEMORY_MB, 1000, 0, 2000, 1000 }, { LIMIT_MEMORY_MB, 0, 1000, 0, 1000 },
    { LIMIT_MEMORY_MB, 1000, 900, 800, 800 }, { LIMIT_MEMORY_MB, 0, 0, 100, 100 },
    { LIMIT_MEMORY_MB, 0, 0, 2000, 512 },     { LIMIT_MEMORY_MB, 1e18, 0, 0, 1 << 30 },
    { LIMIT_CPU_CORES, 0, 1e-9, 0, 0.01 },    { LIMIT_TIMEOUT_SECONDS, 0, 1e-9, 0, 0.001 },
};

TEST_ROWS(the_tightest_limit_wins_within_what_the_kernel_takes, contests)
{
    struct limits unit = { 0 }, request = { 0 }, ceilings = { 0 };
    unit.amount[row->limit] = row->unit;
    request.amount[row->limit] = row->request;
    ceilings.amount[row->limit] = row->ceiling;
    ck_assert_double_eq(limits_resolve(&unit, &request, &ceilings).amount[row->limit],
                        row->resolved);
}
