#include "worker/files/cargo.h"

#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/record/large.h"
#include "shared/record/result.h"
#include "worker/files/replica.h"
#include "worker/plan/verdict.h"

struct cargo *cargo_new(struct porter *porter, const struct policy *policy, const char *workspace)
{
    struct cargo *cargo = NEW(struct cargo);
    cargo->porter = porter;
    cargo->policy = policy;
    cargo->supply = (struct supply){ porter, .tenant = policy->tenant };
    cargo->freight = FREIGHT_NONE;
    if (workspace) {
        lease_init(&cargo->lease, &porter->leases, policy, workspace);
        cargo->is_pinned = policy_pinned_folder(policy, workspace) != NULL;
    }
    return cargo;
}

static void drop_freight(struct cargo *cargo)
{
    freight_done(&cargo->freight);
    receiver_free(TAKE(cargo->gathered));
    receiver_free(TAKE(cargo->snapshot));
}

void cargo_free(struct cargo *cargo)
{
    if (!cargo)
        return;
    shelf_discard(cargo->read_only.shelved);
    if (cargo->copy.bytes > 0)
        shelf_weigh(cargo->copy.shelved, cargo->copy.bytes);
    shelf_release(cargo->copy.shelved);
    lease_done(&cargo->lease);
    supply_done(&cargo->supply);
    drop_freight(cargo);
    collect_order_done(&cargo->collect);
    listing_done(&cargo->before);
    listing_done(&cargo->after);
    strings_done(&cargo->left_out);
    free(cargo);
}

static void hold(struct shelf *shelf, const char *name, struct holding *holding)
{
    if (holding->shelved)
        return;
    AUTO_FREE char *identity = string_format("runfleet-replica\n%s", name);
    holding->key = digest_of(slice_of(identity));
    holding->shelved = shelf_reserve(shelf, &holding->key);
}

void cargo_make_room(struct cargo *cargo)
{
    hold(cargo->porter->shelf, token_new().text, &cargo->read_only);
    if (cargo->lease.name && !cargo->is_pinned)
        hold(cargo->porter->shelf, cargo->lease.key, &cargo->copy);
}

void cargo_drop_copy(struct cargo *cargo)
{
    shelf_discard(cargo->copy.shelved);
    cargo->copy = (struct holding){ 0 };
}

static int load_input(struct cargo *cargo, struct request *request, struct error *err)
{
    struct stash *stash = NULL;
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (supply_stash(&cargo->supply, &stash, err) < 0 ||
        stash_load(stash, &request->input_blob, LARGE_VALUE_BYTES_MAX, &bytes, err) < 0)
        return -1;
    return request_take_input(request, &bytes, err);
}

static int load_workspace(struct cargo *cargo, const char *unit_tree, struct error *err)
{
    const struct store *store = cargo->porter->shelf->store;
    struct freight *freight = &cargo->freight;
    if (revision_fetch(cargo, err) < 0)
        return error_wrap(err, err->code, "the workspace \"%.100s\"", cargo->lease.name);
    freight->workspace_tree = string_format("%s/" REPLICA_FILES, cargo->copy.key.text);
    digest_parse(unit_tree, &cargo->unit_tree);
    AUTO_CLOSE int fd = *unit_tree ? folder_open(store->fd, unit_tree) : -1;
    if (*unit_tree && (fd < 0 || folder_list(fd, &freight->unit_names) < 0))
        return error_errno(err, ERR_SYSTEM, "list the unit's files");
    return receiver_open(store, files_snapshot_limit(cargo->policy), &cargo->snapshot,
                         &freight->snapshot_fd, err);
}

static int prepare_to_collect(struct cargo *cargo, const struct json *collect, struct error *err)
{
    struct stash *stash = NULL;
    collect_order_done(&cargo->collect);
    cargo->freight.collect = &cargo->collect;
    if (collect_order_read(collect, &cargo->collect, err) < 0 ||
        ((cargo->collect.saves || !cargo->collect.is_inline) &&
         supply_stash(&cargo->supply, &stash, err) < 0))
        return -1;
    return receiver_open(cargo->porter->shelf->store, files_gathered_limit(&cargo->collect),
                         &cargo->gathered, &cargo->freight.gathered_fd, err);
}

int cargo_load(struct cargo *cargo, struct request *request, const struct destination *destination,
               struct error *err)
{
    const struct json *collect = json_get(request->document, "collect");
    drop_freight(cargo);
    bool has_failed =
        (*request->input_blob.text && load_input(cargo, request, err) < 0) ||
        (cargo->copy.shelved && load_workspace(cargo, destination->unit_tree, err) < 0) ||
        inbound_stage(cargo, json_get(request->document, "files"), destination, err) < 0 ||
        (collect && prepare_to_collect(cargo, collect, err) < 0);
    supply_done(&cargo->supply);
    if (!has_failed)
        return 0;
    drop_freight(cargo);
    store_explain_failure(cargo->porter->shelf->store,
                          replica_bytes(&cargo->before) + cargo->staged_bytes, err);
    return -1;
}

/* Puts a failure into the result, unless it is worth another try. */
static int note_failure(struct error *err, enum error_code code, bool may_retry, bool overrules,
                        struct json *result)
{
    if (err->code == ERR_UNREACHABLE && may_retry)
        return -1;
    if (error_means_nothing_ran(err->code) || err->code == ERR_SYSTEM)
        err->code = code;
    if (overrules || !json_get_string(result, "reason"))
        result_set_verdict(result, err);
    return 0;
}

static int save(struct cargo *cargo, const struct plan *plan, const struct outcome *outcome,
                const struct secrets *secrets, struct error *err)
{
    cargo->is_stored =
        verdict_of_helper(plan, outcome, STEP_SNAPSHOT, ERR_WORKSPACE_NOT_SAVED, err) == 0 &&
        revision_store(cargo, &plan->scaffold, secrets, err) == 0;
    if (cargo->is_stored)
        return 0;
    if (err->code != ERR_WORKSPACE_CONFLICT)
        return error_wrap(err, err->code, "the workspace keeps its last state");
    lease_describe_loss(err);
    return -1;
}

static int unload(struct cargo *cargo, const struct plan *plan, const struct outcome *outcome,
                  const struct secrets *secrets, bool may_retry, struct json *result,
                  struct error *err)
{
    const struct capture *output =
        plan->kind == KIND_EXEC ? &outcome->steps[plan->main_step].output : NULL;
    if (cargo->copy.shelved && save(cargo, plan, outcome, secrets, err) < 0 &&
        note_failure(err, ERR_WORKSPACE_NOT_SAVED, may_retry, true, result) < 0)
        return -1;
    if (plan->has_large_output && outbound_move_large(cargo, output, secrets, result, err) < 0 &&
        note_failure(err, ERR_OUTPUT_TOO_LARGE, may_retry, false, result) < 0)
        return -1;
    if (cargo->freight.collect &&
        (verdict_of_helper(plan, outcome, STEP_GATHER, ERR_COLLECT_FAILED, err) < 0 ||
         outbound_collect(cargo, secrets, result, err) < 0))
        return note_failure(err, ERR_COLLECT_FAILED, may_retry, false, result);
    return 0;
}

int cargo_unload(struct cargo *cargo, const struct plan *plan, const struct outcome *outcome,
                 const struct secrets *secrets, bool may_retry, struct json *result,
                 struct error *err)
{
    supply_done(&cargo->supply);
    int status = unload(cargo, plan, outcome, secrets, may_retry, result, err);
    supply_hang_up(&cargo->supply);
    if (secrets->count > 0) /* It may name a file that the run has named. */
        json_put(result, "message", secrets_redact_json(secrets, json_get(result, "message")));
    return status;
}

void cargo_catch_up(struct cargo *cargo)
{
    struct error err;
    cargo->copy.bytes = replica_bytes(&cargo->after);
    if (replica_update(cargo->porter->shelf->store, &cargo->copy.key, &cargo->before, &cargo->after,
                       &cargo->supply, &err) < 0)
        log_warning("this worker's copy of a workspace is lost: %s", err.message);
}

struct json *cargo_describe_workspace(const struct cargo *cargo)
{
    struct json *workspace = json_new_object();
    json_put_string(workspace, "name", cargo->lease.name);
    if (cargo->is_pinned) {
        json_put_boolean(workspace, "pinned", true);
        return workspace;
    }
    bool has_changed = cargo->next_head.state == WORKSPACE_LIVE;
    const struct workspace *head = has_changed ? &cargo->next_head : &cargo->lease.head;
    json_put_integer(workspace, "revision", head->revision);
    json_put_boolean(workspace, "changed", has_changed);
    json_put_boolean(workspace, "created", cargo->lease.answer == LEASE_CREATED);
    json_put_string(workspace, "listing", *head->listing.text ? head->listing.text : NULL);
    json_put_integer(workspace, "bytes", head->bytes);
    json_put_integer(workspace, "entries", head->entries);
    json_put_integer(workspace, "fetched_bytes", cargo->fetched_bytes);
    json_put_integer(workspace, "uploaded_bytes", cargo->uploaded_bytes);
    if (cargo->is_stored && cargo->left_out_count > 0) {
        json_add(workspace, "left_out", json_new_strings(&cargo->left_out));
        json_put_integer(workspace, "left_out_count", cargo->left_out_count);
    }
    return workspace;
}
