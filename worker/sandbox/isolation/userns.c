#include "worker/sandbox/isolation/userns.h"

#include <sys/prctl.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

static bool file_holds(const char *path, const char *value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct error absent;
    return file_read(AT_FDCWD, path, KIB, &text, &absent) == 0 &&
           text_equal(buffer_text(&text), value);
}

struct userns_facts userns_facts_read(void)
{
    return (struct userns_facts){
        .apparmor_restricts =
            file_holds("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"),
        .switched_off = file_holds("/proc/sys/kernel/unprivileged_userns_clone", "0\n"),
        .has_seccomp_filter = prctl(PR_GET_SECCOMP) > 0,
    };
}

const char *userns_explain(struct userns_facts facts, int cause, bool was_made)
{
    bool is_denied = cause == EPERM || cause == EACCES;
    if (cause == ENOSPC)
        return "The sysctl user.max_user_namespaces or user.max_mnt_namespaces allows no more. "
               "Raise it, or start the worker as root";
    if (!was_made && is_denied && facts.switched_off)
        return "The sysctl kernel.unprivileged_userns_clone is 0. Set it to 1, or start the worker "
               "as root";
    /* A filter stops the call itself. AppArmor lets it pass, and then denies every capability. */
    if (!was_made && (cause == EPERM || cause == ENOSYS) && facts.has_seccomp_filter)
        return "A seccomp filter forbids it, as Docker's default profile and systemd's "
               "RestrictNamespaces do. Give the container a profile that allows namespaces and "
               "mounts, or --security-opt seccomp=unconfined";
    if (is_denied && facts.apparmor_restricts)
        return "AppArmor forbids it (kernel.apparmor_restrict_unprivileged_userns, as on Ubuntu "
               "24.04). Give runfleet-worker an AppArmor profile with the rule `userns,`, as "
               "docs/sandbox.md shows, or start the worker as root";
    return "This kernel has none, or a security module or a chroot forbids them. Start the worker "
           "as root";
}
