/* The steps by which a worker opens its host. */
#include <inttypes.h>
#include <pwd.h>
#include <unistd.h>

#include "worker/doctor/visit.h"

static const struct {
    const char *check;
    const char *advice;
} steps[HOST_STEP_COUNT] = {
    [HOST_POLICIES] = { "policy", "correct that flag, or `topics` in the --config file" },
    [HOST_PYTHON] = { "python", "install Python 3, and name it with --python" },
    [HOST_SLOTS] = { "slots", "raise the limit on open files" },
    [HOST_STORE] = { "state", "name a folder that this user may write to with --state-dir" },
    [HOST_BACKEND] = { "sandbox", "correct that, or choose another --backend" },
    [HOST_CAPACITY] = { "capacity", "correct --slots, --memory-mb or the reserved_slots" },
    [HOST_UNITS] = { "units", "check --units, and each folder with `runfleet unit validate`" },
    [HOST_SECRETS] = { "secrets", "name a readable folder with --secrets-dir" },
    [HOST_USER] = { "user", "name another user with --user" },
    [HOST_ENGINE] = { "sandbox", "raise the limits on threads and open files" },
};

/* Why a step cannot be taken, as it builds on one that has failed; or NULL. */
static const char *find_obstacle(const struct visit *visit, enum host_step step)
{
    const bool *has_taken = visit->has_taken;
    if ((step == HOST_BACKEND || step == HOST_UNITS || step == HOST_USER) && !has_taken[HOST_STORE])
        return "there is no state folder";
    if (step == HOST_CAPACITY && !has_taken[HOST_BACKEND])
        return "there is no backend";
    return step == HOST_BACKEND && !has_taken[HOST_PYTHON] ? "there is no --python" : NULL;
}

static void describe_capacity(struct findings *findings, const struct host *host)
{
    const struct limits none = { 0 };
    int64_t usual_mb = (int64_t)limits_resolve(&none, &none, &none).amount[LIMIT_MEMORY_MB];
    int64_t budget_mb = host->engine.scheduler.memory.total_mb;
    int64_t room_mb = host->backend.room_bytes / (int64_t)MIB;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "runs and builds share %" PRId64 " MB of memory", budget_mb);
    if (budget_mb > room_mb)
        buffer_printf(&text,
                      " by --memory-mb, although their cgroup or host has only %" PRId64
                      " MB for them",
                      room_mb);
    else if (budget_mb / usual_mb < (int64_t)host->engine.slots && host->engine.slots > 1)
        buffer_printf(
            &text, ", so all %zu slots fill only if runs state a memory_mb of %" PRId64 " or less",
            host->engine.slots, budget_mb / (int64_t)host->engine.slots);
    findings_add(findings, GRADE_OK, "%s", text.data);
}

static void describe_success(struct visit *visit, enum host_step step)
{
    struct findings *findings = &visit->findings;
    const struct host *host = &visit->host;
    if (step == HOST_SLOTS) {
        findings_add(findings, GRADE_OK, "%zu slots have enough open files", host->engine.slots);
    } else if (step == HOST_CAPACITY) {
        describe_capacity(findings, host);
    } else if (step == HOST_STORE) {
        findings_add(findings, GRADE_OK, "the state folder can be written to");
    } else if (step == HOST_USER && geteuid() == 0) {
        findings_add(findings, GRADE_WARNING,
                     "the worker would read requests as root; name another user with --user");
    } else if (step == HOST_USER) {
        const struct passwd *user = getpwuid(geteuid());
        findings_add(findings, GRADE_OK, "the worker runs as %s (%u)",
                     user ? user->pw_name : "a user without a name", geteuid());
    }
}

void examine_host(struct visit *visit)
{
    struct findings *findings = &visit->findings;
    for (enum host_step step = 0; step < HOST_STEP_COUNT; step++) {
        findings->check = steps[step].check;
        visit->advice = steps[step].advice;
        const char *obstacle = find_obstacle(visit, step);
        struct error err;
        if (step == HOST_ENGINE && !visit->has_taken[HOST_BACKEND])
            break;
        if (obstacle) {
            findings_add(findings, GRADE_SKIPPED, "%s; mend that first", obstacle);
        } else if (host_take_step(visit->settings, &visit->host, step, &err) < 0) {
            findings_fail(findings, &err, steps[step].advice);
        } else {
            visit->has_taken[step] = true;
            describe_success(visit, step);
        }
        if (!visit->has_taken[HOST_POLICIES]) /* The others go on as if nothing were granted. */
            policies_done(host_policies(&visit->host));
    }
}
