/* What a sandbox on this host really gets. */
#include <sys/utsname.h>

#include "worker/doctor/visit.h"
#include "worker/process/launch.h"
#include "worker/process/trial.h"

static const char *const nothing[] = { "true", NULL };

static void describe_native(struct findings *findings, const struct sandbox_end *end)
{
    struct utsname system = { 0 };
    uname(&system);
    findings_add(findings, GRADE_OK, "a command ran on Linux %s in namespaces%s, %s",
                 system.release, end->isolation & ISOLATION_SECCOMP ? ", under seccomp" : "",
                 end->isolation & ISOLATION_OWN_USER ? "with a user id of its own"
                                                     : "in a user namespace");
    findings->check = "cgroups";
    if (end->has_cgroup)
        findings_add(findings, GRADE_OK, "a cgroup limits memory, CPU and processes");
    else
        findings_add(findings, GRADE_WARNING,
                     "runs get no cgroup, and only rlimits hold them; give the worker a cgroup of "
                     "its own, as `systemd-run --scope -p Delegate=yes` does");
}

static void try_python(struct host *host, struct findings *findings)
{
    findings->check = "python";
    struct trial trial = { .argv = (const char *const[]){
                               host->python, "-I", "-c",
                               "import json, sys; print(sys.version.split()[0])", NULL } };
    struct error err;
    if (trial_run(host, &trial, &err) == 0) {
        findings_add(findings, GRADE_OK, "%s is Python %s in a sandbox", host->python,
                     trial.output);
        return;
    }
    error_prefix(&err, err.code, "Python units cannot run with %s", host->python);
    findings_add_apart(findings, GRADE_WARNING, err.message,
                       "install Python 3, and name it with --python");
}

static void try_network(struct host *host, struct findings *findings)
{
    findings->check = "network";
    struct trial trial = { nothing, .has_network = true };
    struct error err;
    if (!launch_grants_network(host_policies(host)))
        findings_add(
            findings, GRADE_SKIPPED,
            "no policy grants a network; --allow-network UNIT would have slirp4netns tried");
    else if (trial_run(host, &trial, &err) < 0)
        findings_fail(findings, &err, "install slirp4netns, and let the launcher use /dev/net/tun");
    else
        findings_add(findings, GRADE_OK, "slirp4netns gave a sandbox its network");
}

void examine_sandbox(struct visit *visit)
{
    struct findings *findings = &visit->findings;
    struct host *host = &visit->host;
    struct trial trial = { .argv = nothing };
    struct error err;
    findings->check = "sandbox";
    if (!visit->has_taken[HOST_ENGINE])
        return;
    if (host->engine.has_containers) {
        findings_add(findings, GRADE_OK, "the container engine answers, and meets --strictness %s",
                     settings_text(visit->settings, SETTING_STRICTNESS));
    } else if (trial_run(host, &trial, &err) < 0) {
        findings_fail(findings, &err, "start the worker as root, or use --backend docker");
    } else if (trial.end.backend == BACKEND_LOCAL) {
        findings_add(findings, GRADE_WARNING,
                     "runs get the local backend, which isolates nothing; use --backend native");
        try_python(host, findings);
    } else {
        describe_native(findings, &trial.end);
        try_python(host, findings);
        try_network(host, findings);
    }
}
