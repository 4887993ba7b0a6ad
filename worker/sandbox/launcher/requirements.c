#include "worker/sandbox/launcher/requirements.h"

#include <linux/capability.h>

#define refuse(err, ...) error_set(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)

int requirements_check_native(const struct requirements *requirements,
                              const struct error *no_cgroup, bool is_root, struct error *err)
{
    if (no_cgroup && requirements->strictness != STRICTNESS_PERMISSIVE)
        return refuse(err,
                      "%s. Give the worker a cgroup of its own, as `systemd-run --scope -p "
                      "Delegate=yes` does, or accept weaker limits with --strictness permissive",
                      no_cgroup->message);
    if (!is_root && requirements->strictness == STRICTNESS_STRICT)
        return refuse(err, "--strictness strict gives each run a user id of its own, which takes "
                           "root. Start the launcher as root, or use --strictness standard");
    return 0;
}

/* The lack of any other shows, and is named, when a sandbox is made. */
int requirements_check_capabilities(enum backend_kind backend, uint32_t effective,
                                    struct error *err)
{
    if (!(effective >> CAP_KILL & 1))
        return refuse(err, "the launcher could not end a run without CAP_KILL; grant it that");
    if (backend == BACKEND_NATIVE && (effective >> CAP_SYS_ADMIN & 1) &&
        !(effective >> CAP_NET_ADMIN & 1))
        return refuse(err, "a run's loopback takes CAP_NET_ADMIN; grant the launcher that");
    return 0;
}

int requirements_check_local(const struct requirements *requirements,
                             const struct sandbox_spec *spec, struct error *err)
{
    if (requirements->strictness == STRICTNESS_STRICT)
        return refuse(err, "the local backend isolates nothing, which --strictness strict forbids; "
                           "use --backend native");
    if (spec->is_joinable)
        return refuse(err, "the local backend cannot keep a sandbox's processes after a run; leave "
                           "out keep_alive_seconds, or use --backend native");
    if (spec->mount_sources.count > 0)
        return refuse(err, "the local backend cannot mount %.200s; use --backend native",
                      spec->mount_sources.items[0]);
    if ((spec->demands & DEMAND_HARD_ISOLATION) &&
        requirements->strictness != STRICTNESS_PERMISSIVE)
        return refuse(err, "this requires hard isolation, as it is a build or states a limit on "
                           "memory, CPU, processes, disk or network, and the local backend "
                           "enforces none. Use --backend native, or run it unlimited with "
                           "--strictness permissive");
    if ((spec->demands & DEMAND_DISTRUST) && !requirements->allows_untrusted_local)
        return refuse(err, "the local backend isolates nothing, so it runs no inline code, "
                           "repository code or build. Use --backend native, or on a development "
                           "machine --allow-untrusted-local");
    return 0;
}
