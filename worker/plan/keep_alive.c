#include "worker/plan/keep_alive.h"

#include <stdlib.h>

#include "shared/base/text.h"

/* Past these, an empty folder that a plan has made is saved like any other. */
#define SCAFFOLD_REMEMBERED 1024
#define REMEDY "send \"keep_alive_seconds\": 0 to end that sandbox, or use another workspace"

#define mismatch(err, format, ...)                                                                 \
    error_set(err, ERR_SANDBOX_MISMATCH,                                                           \
              "the workspace keeps a sandbox alive that " format "; " REMEDY, __VA_ARGS__)

static void add_missing(struct strings *to, const struct strings *from)
{
    for (size_t i = 0; i < from->count && to->count < SCAFFOLD_REMEMBERED; i++)
        if (!strings_contain(to, from->items[i]))
            strings_add(to, from->items[i]);
}

void history_add(struct sandbox_history *history, const struct plan_spec *spec,
                 const struct plan *plan)
{
    if (spec->unit && !history->unit_id) {
        history->unit_id = string_copy(spec->unit->manifest->unit_id);
        history->unit_digest = spec->unit->manifest->digest;
        digest_parse(spec->tree, &history->unit_tree);
    }
    history->has_run[spec->request->kind] |= spec->request->runs_program;
    history->has_had_guests |= !spec->unit && !spec->request->only_reads;
    secrets_add_all(&history->secrets, spec->secrets);
    add_missing(&history->scaffold, &plan->scaffold);
    const struct step_spec *last = &plan->steps[plan->step_count - 1].spec;
    if (last->kind == STEP_SNAPSHOT && history->snapshot_argv.count == 0)
        strings_add_all(&history->snapshot_argv, &last->argv);
}

void history_done(struct sandbox_history *history)
{
    free(history->unit_id);
    secrets_done(&history->secrets);
    strings_done(&history->snapshot_argv);
    strings_done(&history->scaffold);
    *history = (struct sandbox_history){ 0 };
}

/* Whether a run fits. */

void keep_alive_adopt_limits(const struct request *request, const struct unit *unit,
                             const struct limits *kept, struct limits *limits)
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        bool is_asked_for = request->limits.amount[i] > 0 || (unit && unit->limits.amount[i] > 0);
        if (i != LIMIT_TIMEOUT_SECONDS && !(is_asked_for && request->runs_program))
            limits->amount[i] = kept->amount[i];
    }
}

/* A unit's files are laid out when the sandbox opens, and it must run as it was signed. */
static int check_unit(const struct sandbox_history *history, const struct plan_spec *spec,
                      struct error *err)
{
    if (!spec->unit)
        return 0;
    const struct manifest *manifest = spec->unit->manifest;
    if (!text_equal(history->unit_digest.text, manifest->digest.text) ||
        !text_equal(history->unit_tree.text, spec->tree))
        return mismatch(err, "was not opened by this version of %.100s", manifest->unit_id);
    if (history->has_had_guests)
        return mismatch(err, "other requests have used since %.100s opened it", manifest->unit_id);
    return 0;
}

static bool has_mount(const struct sandbox_spec *kept, const struct sandbox_spec *own, size_t index)
{
    for (size_t i = 0; i < kept->mount_targets.count; i++)
        if (text_equal(kept->mount_targets.items[i], own->mount_targets.items[index]))
            return text_equal(kept->mount_sources.items[i], own->mount_sources.items[index]) &&
                   text_equal(kept->mount_modes.items[i], own->mount_modes.items[index]);
    return false;
}

static int check_mounts(const struct sandbox_spec *kept, const struct sandbox_spec *own,
                        struct error *err)
{
    for (size_t i = 0; i < own->mount_targets.count; i++)
        if (!has_mount(kept, own, i))
            return mismatch(err, "lacks this mount, host file or read-only file: %.200s",
                            own->mount_targets.items[i]);
    return 0;
}

static int check_limits(const struct limits *kept, const struct limits *own, struct error *err)
{
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (i != LIMIT_TIMEOUT_SECONDS && kept->amount[i] != own->amount[i])
            return mismatch(err, "has %s %g, not %g", limits_members[i].key, kept->amount[i],
                            own->amount[i]);
    return 0;
}

static int check_network(const struct sandbox_spec *kept, const struct plan_spec *spec,
                         const struct sandbox_spec *own, struct error *err)
{
    const struct request *request = spec->request;
    bool may_share = kept->has_network && !spec->unit && !request->refuses_network &&
                     policy_grants_kind_network(spec->policy, request->kind);
    if (kept->has_network == own->has_network || may_share)
        return 0;
    return mismatch(err, "has %s",
                    kept->has_network ? "a network, which this request may not have"
                                      : "no network");
}

static bool is_granted(const struct sandbox_history *history, const struct policy *policy,
                       enum request_kind kind, const char *ref)
{
    return kind == KIND_UNIT ? policy_grants_secret(policy, history->unit_id, ref)
                             : policy_grants_kind_secret(policy, kind, ref);
}

/* Any program in a sandbox can read the variables of the others, earlier or later. */
static int check_secrets(const struct sandbox_history *history, const struct plan_spec *spec,
                         struct error *err)
{
    const struct request *request = spec->request;
    for (size_t i = 0; i < history->secrets.count && request->runs_program; i++)
        if (!is_granted(history, spec->policy, request->kind, secrets_ref(&history->secrets, i)))
            return mismatch(err, "was given a secret which is not granted to `%s` requests",
                            request_kind_names[request->kind]);
    for (size_t i = 0; i < spec->secrets->count; i++)
        for (enum request_kind kind = 0; kind < KIND_COUNT; kind++)
            if (history->has_run[kind] &&
                !is_granted(history, spec->policy, kind, secrets_ref(spec->secrets, i)))
                return mismatch(err, "has run `%s` requests, to which \"%.100s\" is not granted",
                                request_kind_names[kind], secrets_ref(spec->secrets, i));
    if (history->secrets.count + secrets_count_new(&history->secrets, spec->secrets) >
        KEPT_SECRETS_MAX)
        return mismatch(err, "would have been given more than %d secrets", KEPT_SECRETS_MAX);
    return 0;
}

int keep_alive_check_fit(const struct sandbox_history *history, const struct plan *holder,
                         const struct plan_spec *spec, const struct plan *plan, struct error *err)
{
    const struct sandbox_spec *kept = &holder->sandbox;
    if (check_unit(history, spec, err) < 0 || check_mounts(kept, &plan->sandbox, err) < 0 ||
        check_secrets(history, spec, err) < 0)
        return -1;
    if (!spec->request->runs_program)
        return 0;
    if (kept->container && !text_equal(kept->container, plan->sandbox.container))
        return mismatch(err, "is another container than `%s` requests get",
                        request_kind_names[spec->request->kind]);
    if (check_limits(&holder->limits, &plan->limits, err) < 0)
        return -1;
    return check_network(kept, spec, &plan->sandbox, err);
}

/* Plans. */

struct plan keep_alive_plan_holder(const struct plan *plan)
{
    struct plan holder = {
        .sandbox = plan_copy_sandbox(plan),
        .limits = plan->limits,
        .is_for_container = plan->is_for_container,
    };
    holder.sandbox.is_joinable = true;
    return holder;
}

struct plan keep_alive_split_snapshot(struct plan *plan)
{
    struct plan snapshot = { .limits = plan->limits, .is_for_container = plan->is_for_container };
    if (plan->steps[plan->step_count - 1].spec.kind != STEP_SNAPSHOT)
        return snapshot;
    plan_make_room(&snapshot, 1);
    snapshot.steps[snapshot.step_count++] = plan->steps[--plan->step_count];
    return snapshot;
}

void keep_alive_leave_out(const struct sandbox_history *history, struct plan *snapshot,
                          struct plan *plan)
{
    strings_done(&snapshot->steps->spec.argv);
    strings_add_all(&snapshot->steps->spec.argv, &history->snapshot_argv);
    add_missing(&plan->scaffold, &history->scaffold);
}

/* A failure of the snapshot's execution becomes that of its step: the run's own has ended well. */
static struct step_outcome take_step(struct outcome *taken)
{
    if (taken->step_count > 0) {
        struct step_outcome step = taken->steps[0];
        taken->steps[0] = (struct step_outcome){ 0 };
        return step;
    }
    struct step_outcome step = { .exit = { .code = -1, .error = taken->end.error } };
    if (step.exit.error.code == ERR_NONE)
        error_record(&step.exit.error, ERR_SYSTEM, 0, "the kept sandbox has ended");
    return step;
}

void keep_alive_merge_snapshot(struct plan *plan, struct outcome *outcome, struct plan *snapshot,
                               struct outcome *taken)
{
    size_t index = plan->step_count++;
    plan->steps[index] = snapshot->steps[--snapshot->step_count];
    outcome->step_room = plan->step_count;
    outcome->steps = memory_resize(outcome->steps, outcome->step_room, sizeof *outcome->steps);
    outcome->steps[index] = take_step(taken);
    if (outcome->end.error.code == ERR_NONE) {
        for (; outcome->step_count < index; outcome->step_count++)
            outcome->steps[outcome->step_count].was_skipped = true;
        outcome->step_count++;
    }
    if (outcome->steps[index].exit.signal != 0) {
        outcome->end.oom_kills += taken->end.oom_kills;
        outcome->end.limits_met |= taken->end.limits_met;
    }
    plan_done(snapshot);
    outcome_done(taken);
}
