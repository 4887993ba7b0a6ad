#include "worker/files/run_files.h"

#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/record/large.h"
#include "shared/record/result.h"
#include "worker/core/fault.h"
#include "worker/files/replica.h"
#include "worker/plan/verdict.h"

struct run_files *run_files_new(struct transfers *transfers, const struct policy *policy,
                                const char *workspace)
{
    struct run_files *run_files = NEW(struct run_files);
    run_files->transfers = transfers;
    run_files->policy = policy;
    run_files->supply = (struct supply){ transfers, .tenant = policy->tenant };
    run_files->staged_files = STAGED_FILES_NONE;
    if (workspace) {
        lease_init(&run_files->lease, &transfers->leases, policy, workspace);
        run_files->is_pinned = policy_pinned_folder(policy, workspace) != NULL;
    }
    return run_files;
}

static void drop_staged_files(struct run_files *run_files)
{
    struct staged_files *staged = &run_files->staged_files;
    fd_close(&staged->incoming_fd);
    fd_close(&staged->gathered_fd);
    fd_close(&staged->snapshot_fd);
    free(staged->workspace_tree);
    free(staged->read_only_tree);
    strings_done(&staged->unit_names);
    map_done(&staged->folders);
    *staged = STAGED_FILES_NONE;
    receiver_free(TAKE(run_files->gathered));
    receiver_free(TAKE(run_files->snapshot));
}

void run_files_free(struct run_files *run_files)
{
    if (!run_files)
        return;
    tree_cache_discard(run_files->read_only.cached_tree);
    if (run_files->copy.bytes > 0)
        tree_cache_weigh(run_files->copy.cached_tree, run_files->copy.bytes);
    tree_cache_release(run_files->copy.cached_tree);
    lease_done(&run_files->lease);
    supply_done(&run_files->supply);
    drop_staged_files(run_files);
    collect_spec_done(&run_files->collect);
    listing_done(&run_files->before);
    listing_done(&run_files->after);
    strings_done(&run_files->left_out);
    free(run_files);
}

static void hold(struct tree_cache *tree_cache, const char *name, struct holding *holding)
{
    if (holding->cached_tree)
        return;
    AUTO_FREE char *identity = string_format("runfleet-replica\n%s", name);
    holding->key = digest_of(slice_of(identity));
    holding->cached_tree = tree_cache_reserve(tree_cache, &holding->key);
}

void run_files_make_room(struct run_files *run_files)
{
    hold(run_files->transfers->tree_cache, token_new().text, &run_files->read_only);
    if (run_files->lease.name && !run_files->is_pinned)
        hold(run_files->transfers->tree_cache, run_files->lease.key, &run_files->copy);
}

void run_files_drop_copy(struct run_files *run_files)
{
    tree_cache_discard(run_files->copy.cached_tree);
    run_files->copy = (struct holding){ 0 };
}

static int load_input(struct run_files *run_files, struct request *request, struct error *err)
{
    struct blob_store *blob_store = NULL;
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (supply_blob_store(&run_files->supply, &blob_store, err) < 0 ||
        blob_store_load(blob_store, &request->input_blob, LARGE_VALUE_BYTES_MAX, &bytes, err) < 0)
        return -1;
    return request_take_input(request, &bytes, err);
}

static int load_workspace(struct run_files *run_files, const char *unit_tree, struct error *err)
{
    const struct store *store = run_files->transfers->tree_cache->store;
    struct staged_files *staged_files = &run_files->staged_files;
    if (revision_fetch(run_files, err) < 0)
        return error_wrap(err, err->code, "the workspace \"%.100s\"", run_files->lease.name);
    staged_files->workspace_tree = string_format("%s/" REPLICA_FILES, run_files->copy.key.text);
    digest_parse(unit_tree, &run_files->unit_tree);
    AUTO_CLOSE int fd = *unit_tree ? folder_open(store->fd, unit_tree) : -1;
    if (*unit_tree && (fd < 0 || folder_list(fd, &staged_files->unit_names) < 0))
        return error_errno(err, ERR_SYSTEM, "list the unit's files");
    return receiver_open(store, files_snapshot_limit(run_files->policy), &run_files->snapshot,
                         &staged_files->snapshot_fd, err);
}

static int prepare_to_collect(struct run_files *run_files, const struct json *collect,
                              struct error *err)
{
    struct blob_store *blob_store = NULL;
    collect_spec_done(&run_files->collect);
    run_files->staged_files.collect = &run_files->collect;
    if (collect_spec_read(collect, &run_files->collect, err) < 0 ||
        ((run_files->collect.saves || !run_files->collect.is_inline) &&
         supply_blob_store(&run_files->supply, &blob_store, err) < 0))
        return -1;
    return receiver_open(run_files->transfers->tree_cache->store,
                         files_gathered_limit(&run_files->collect), &run_files->gathered,
                         &run_files->staged_files.gathered_fd, err);
}

int run_files_load(struct run_files *run_files, struct request *request,
                   const struct file_target *target, struct error *err)
{
    const struct json *collect = json_get(request->document, "collect");
    drop_staged_files(run_files);
    bool has_failed =
        (*request->input_blob.text && load_input(run_files, request, err) < 0) ||
        (run_files->copy.cached_tree && load_workspace(run_files, target->unit_tree, err) < 0) ||
        inbound_stage(run_files, json_get(request->document, "files"), target, err) < 0 ||
        (collect && prepare_to_collect(run_files, collect, err) < 0);
    supply_done(&run_files->supply);
    if (!has_failed)
        return 0;
    drop_staged_files(run_files);
    store_explain_failure(run_files->transfers->tree_cache->store,
                          replica_bytes(&run_files->before) + run_files->staged_bytes, err);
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

static int save(struct run_files *run_files, const struct plan *plan, const struct outcome *outcome,
                const struct secrets *secrets, struct error *err)
{
    run_files->is_stored =
        verdict_of_helper(plan, outcome, STEP_SNAPSHOT, ERR_WORKSPACE_NOT_SAVED, err) == 0 &&
        revision_store(run_files, &plan->scaffold, secrets, err) == 0;
    if (run_files->is_stored)
        return 0;
    if (err->code != ERR_WORKSPACE_CONFLICT)
        return error_wrap(err, err->code, "the workspace keeps its last state");
    fault_describe_lost_lease(err);
    return -1;
}

static int unload(struct run_files *run_files, const struct plan *plan,
                  const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                  struct json *result, struct error *err)
{
    const struct capture *output =
        plan->kind == KIND_EXEC ? &outcome->steps[plan->main_step].output : NULL;
    if (run_files->copy.cached_tree && save(run_files, plan, outcome, secrets, err) < 0 &&
        note_failure(err, ERR_WORKSPACE_NOT_SAVED, may_retry, true, result) < 0)
        return -1;
    if (plan->has_large_output &&
        outbound_move_large(run_files, output, secrets, result, err) < 0 &&
        note_failure(err, ERR_OUTPUT_TOO_LARGE, may_retry, false, result) < 0)
        return -1;
    if (run_files->staged_files.collect &&
        (verdict_of_helper(plan, outcome, STEP_GATHER, ERR_COLLECT_FAILED, err) < 0 ||
         outbound_collect(run_files, secrets, result, err) < 0))
        return note_failure(err, ERR_COLLECT_FAILED, may_retry, false, result);
    return 0;
}

int run_files_unload(struct run_files *run_files, const struct plan *plan,
                     const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                     struct json *result, struct error *err)
{
    supply_done(&run_files->supply);
    int status = unload(run_files, plan, outcome, secrets, may_retry, result, err);
    supply_hang_up(&run_files->supply);
    if (secrets->count > 0) /* It may name a file that the run has named. */
        json_put(result, "message", secrets_redact_json(secrets, json_get(result, "message")));
    return status;
}

void run_files_catch_up(struct run_files *run_files)
{
    struct error err;
    run_files->copy.bytes = replica_bytes(&run_files->after);
    if (replica_update(run_files->transfers->tree_cache->store, &run_files->copy.key,
                       &run_files->before, &run_files->after, &run_files->supply, &err) < 0)
        log_warning("this worker's copy of a workspace is lost: %s", err.message);
}

struct json *run_files_describe_workspace(const struct run_files *run_files)
{
    struct json *workspace = json_new_object();
    json_put_string(workspace, "name", run_files->lease.name);
    if (run_files->is_pinned) {
        json_put_boolean(workspace, "pinned", true);
        return workspace;
    }
    bool has_changed = run_files->next_head.state == WORKSPACE_LIVE;
    const struct workspace *head = has_changed ? &run_files->next_head : &run_files->lease.head;
    json_put_integer(workspace, "revision", head->revision);
    json_put_boolean(workspace, "changed", has_changed);
    json_put_boolean(workspace, "created", run_files->lease.answer == LEASE_CREATED);
    json_put_string(workspace, "listing", *head->listing.text ? head->listing.text : NULL);
    json_put_integer(workspace, "bytes", head->bytes);
    json_put_integer(workspace, "entries", head->entries);
    json_put_integer(workspace, "fetched_bytes", run_files->fetched_bytes);
    json_put_integer(workspace, "uploaded_bytes", run_files->uploaded_bytes);
    if (run_files->is_stored && run_files->left_out_count > 0) {
        json_add(workspace, "left_out", json_new_strings(&run_files->left_out));
        json_put_integer(workspace, "left_out_count", run_files->left_out_count);
    }
    return workspace;
}
