#include "worker/sandbox/launcher/requirements.h"

#include <string.h>

#include "tests/support/test.h"

static const struct {
    enum strictness strictness;
    bool has_cgroup, is_root;
    const char *remedy; /* NULL if runs may start. */
} hosts[] = {
    { STRICTNESS_PERMISSIVE, false, false, NULL },
    { STRICTNESS_STANDARD, true, false, NULL },
    { STRICTNESS_STANDARD, false, true, "--strictness permissive" },
    { STRICTNESS_STRICT, true, true, NULL },
    { STRICTNESS_STRICT, false, true, "a cgroup of its own" },
    { STRICTNESS_STRICT, true, false, "as root" },
};

TEST_ROWS(each_strictness_asks_more_of_a_host, hosts)
{
    const struct requirements requirements = { .strictness = row->strictness };
    const struct error cause = { ERR_ISOLATION_UNAVAILABLE, .message = "no cgroup" };
    struct error err = { 0 };
    int status = requirements_check_native(&requirements, row->has_cgroup ? NULL : &cause,
                                           row->is_root, &err);
    ck_assert_int_eq(status, row->remedy ? -1 : 0);
    ck_assert_msg(!row->remedy || strstr(err.message, row->remedy), "%s", err.message);
}
