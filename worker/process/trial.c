#include "worker/process/trial.h"

#include <stdio.h>
#include <string.h>

#include "worker/plan/verdict.h"

static void keep(const struct outcome *outcome, size_t step, struct trial *trial)
{
    const char *output = buffer_text(&outcome->steps[step].output.bytes);
    snprintf(trial->output, sizeof trial->output, "%.*s", (int)strcspn(output, "\n"), output);
    trial->end = outcome->end;
}

int trial_run(struct host *host, struct trial *trial, struct error *err)
{
    if (!host->engine.sandboxes)
        return error_set(err, ERR_SYSTEM, "the launcher has ended");
    const struct limits none = { 0 };
    const struct limits defaults = limits_resolve(&none, &none, &none);
    DONE(plan_done) struct plan plan;
    plan_init(&plan, &defaults, "");
    plan.sandbox.demands = 0;
    plan.sandbox.has_network = trial->has_network;
    struct step *step = plan_add_command(&plan, "/", host->python);
    for (const char *const *word = trial->argv; *word; word++)
        strings_add(&step->spec.argv, *word);

    struct execution execution = { .plan = &plan, .done = loop_stop_task(host->engine.loop) };
    sandbox_execute(host->engine.sandboxes, &execution);
    int status = loop_run(host->engine.loop, err);
    if (status < 0)
        sandboxes_free(TAKE(host->engine.sandboxes));
    else if ((status = verdict_of_steps(&plan, &execution.outcome, false, err)) == 0)
        keep(&execution.outcome, plan.main_step, trial);
    task_cancel(execution.done);
    outcome_done(&execution.outcome);
    return status;
}

int trial_of_sandbox(struct host *host, struct error *err)
{
    /* The backend has checked its engine, and has no image to try. */
    if (host->engine.has_containers)
        return 0;
    struct trial trial = { .argv = (const char *const[]){ "true", NULL } };
    if (trial_run(host, &trial, err) == 0)
        return 0;
    return host->engine.sandboxes ? error_wrap(err, ERR_SYSTEM, "this host cannot isolate runs")
                                  : -1;
}
