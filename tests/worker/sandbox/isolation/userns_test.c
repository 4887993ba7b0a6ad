#include "worker/sandbox/isolation/userns.h"

#include <errno.h>
#include <string.h>

#include "tests/support/test.h"

static const struct {
    struct userns_facts facts;
    int cause;
    bool was_made;
    const char *named;
} hosts[] = {
    { { .apparmor_restricts = true }, EPERM, true, "`userns,`" },
    { { .apparmor_restricts = true }, EACCES, false, "`userns,`" },
    { { .apparmor_restricts = true, .has_seccomp_filter = true }, EPERM, true, "AppArmor" },
    { { .apparmor_restricts = true, .has_seccomp_filter = true }, EPERM, false, "Docker" },
    { { .has_seccomp_filter = true }, ENOSPC, false, "user.max_user_namespaces" },
    { { .switched_off = true }, EPERM, false, "kernel.unprivileged_userns_clone" },
    { { .apparmor_restricts = true }, EINVAL, false, "This kernel has none" },
};

TEST_ROWS(a_refusal_is_put_down_to_what_can_have_caused_it, hosts)
{
    const char *text = userns_explain(row->facts, row->cause, row->was_made);
    ck_assert_msg(strstr(text, row->named), "%s", text);
}
