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
    struct run_files *files = NEW(struct run_files);
    files->transfers = transfers;
    files->policy = policy;
    files->contents = (struct contents){ transfers, .tenant = policy->tenant };
    files->staged = STAGED_FILES_NONE;
    if (workspace) {
        lease_init(&files->lease, &transfers->leases, policy, workspace);
        files->is_pinned = policy_pinned_folder(policy, workspace) != NULL;
    }
    return files;
}

static void drop_staged_files(struct run_files *files)
{
    struct staged_files *staged = &files->staged;
    fd_close(&staged->incoming_fd);
    fd_close(&staged->gathered_fd);
    fd_close(&staged->snapshot_fd);
    free(staged->workspace_tree);
    free(staged->read_only_tree);
    strings_done(&staged->unit_names);
    map_done(&staged->folders);
    *staged = STAGED_FILES_NONE;
    receiver_free(TAKE(files->gathered));
    receiver_free(TAKE(files->snapshot));
}

void run_files_free(struct run_files *files)
{
    if (!files)
        return;
    tree_cache_discard(files->read_only.tree);
    tree_cache_discard(files->base.tree);
    if (files->copy.bytes > 0)
        tree_cache_weigh(files->copy.tree, files->copy.bytes);
    tree_cache_release(files->copy.tree);
    lease_done(&files->lease);
    contents_done(&files->contents);
    drop_staged_files(files);
    collect_spec_done(&files->collect);
    listing_done(&files->before);
    listing_done(&files->after);
    strings_done(&files->left_out);
    free(files);
}

static void hold(struct tree_cache *cache, const char *name, struct held_folder *folder)
{
    if (folder->tree)
        return;
    AUTO_FREE char *identity = string_format("runfleet-replica\n%s", name);
    folder->key = digest_of(slice_of(identity));
    folder->tree = tree_cache_reserve(cache, &folder->key);
}

void run_files_make_room(struct run_files *files, enum keeping_role keeping)
{
    files->keeping = keeping;
    hold(files->transfers->cache, token_new().text, &files->read_only);
    if (!files->lease.name || files->is_pinned)
        return;
    hold(files->transfers->cache, files->lease.key, &files->copy);
    if (keeping == KEEPING_OPENS)
        hold(files->transfers->cache, token_new().text, &files->base);
}

struct run_files *run_files_keep(struct run_files *files)
{
    struct run_files *kept = run_files_new(files->transfers, files->policy, NULL);
    kept->read_only.tree = TAKE(files->read_only.tree);
    kept->base.tree = TAKE(files->base.tree);
    if (kept->base.tree)
        tree_cache_weigh(kept->base.tree, replica_bytes(&files->before));
    return kept;
}

void run_files_rebase(struct run_files *files, const struct workspace *head)
{
    struct workspace *own = &files->lease.head;
    own->revision = head->revision;
    own->listing = head->listing;
    own->bytes = head->bytes;
    own->entries = head->entries;
}

void run_files_drop_copy(struct run_files *files)
{
    tree_cache_discard(files->copy.tree);
    files->copy = (struct held_folder){ 0 };
}

static int load_input(struct run_files *files, struct request *request, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (contents_connect(&files->contents, err) < 0 ||
        blob_store_load(&files->contents.blobs, &request->input_blob, LARGE_VALUE_BYTES_MAX, &bytes,
                        err) < 0)
        return -1;
    return request_take_input(request, &bytes, err);
}

/* What /workspace starts with: the workspace's files, and over them the unit's. */
static int load_start(struct run_files *files, const char *unit_tree, struct error *err)
{
    const struct store *store = files->transfers->store;
    struct staged_files *staged = &files->staged;
    const struct held_folder *start = files->base.tree ? &files->base : &files->copy;
    if (revision_fetch(files, err) < 0 ||
        (start == &files->base && replica_copy(store, &files->copy.key, &start->key, &files->before,
                                               &files->contents, err) < 0))
        return error_wrap(err, err->code, "the workspace \"%.100s\"", files->lease.name);
    staged->workspace_tree = string_format("%s/" REPLICA_FILES, start->key.text);
    AUTO_CLOSE int fd = *unit_tree ? folder_open(store->fd, unit_tree) : -1;
    if (*unit_tree && (fd < 0 || folder_list(fd, &staged->unit_names) < 0))
        return error_errno(err, ERR_SYSTEM, "list the unit's files");
    return 0;
}

static int load_workspace(struct run_files *files, const char *unit_tree, struct error *err)
{
    digest_parse(unit_tree, &files->unit_tree);
    if (files->keeping == KEEPING_JOINS)
        files->staged.workspace_tree = string_copy("");
    else if (load_start(files, unit_tree, err) < 0)
        return -1;
    return receiver_open(files->transfers->store, files_snapshot_limit(files->policy),
                         &files->snapshot, &files->staged.snapshot_fd, err);
}

static int prepare_to_collect(struct run_files *files, const struct json *collect,
                              struct error *err)
{
    collect_spec_done(&files->collect);
    files->staged.collect = &files->collect;
    if (collect_spec_read(collect, &files->collect, err) < 0 ||
        ((files->collect.saves || !files->collect.is_inline) &&
         contents_connect(&files->contents, err) < 0))
        return -1;
    return receiver_open(files->transfers->store, files_gathered_limit(&files->collect),
                         &files->gathered, &files->staged.gathered_fd, err);
}

int run_files_load(struct run_files *files, struct request *request,
                   const struct file_target *target, struct error *err)
{
    const struct json *collect = json_get(request->document, "collect");
    drop_staged_files(files);
    bool has_failed = (*request->input_blob.text && load_input(files, request, err) < 0) ||
                      (files->copy.tree && load_workspace(files, target->unit_tree, err) < 0) ||
                      inbound_stage(files, json_get(request->document, "files"), target, err) < 0 ||
                      (collect && prepare_to_collect(files, collect, err) < 0);
    contents_done(&files->contents);
    if (!has_failed)
        return 0;
    drop_staged_files(files);
    store_explain_failure(files->transfers->store,
                          replica_bytes(&files->before) + files->staged_bytes, err);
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

static int save(struct run_files *files, const struct plan *plan, const struct outcome *outcome,
                const struct secrets *secrets, struct error *err)
{
    files->is_stored =
        verdict_of_helper(plan, outcome, STEP_SNAPSHOT, ERR_WORKSPACE_NOT_SAVED, err) == 0 &&
        (files->keeping == KEEPING_NONE || revision_fetch(files, err) == 0) &&
        revision_store(files, &plan->scaffold, secrets, err) == 0;
    if (files->is_stored)
        return 0;
    if (err->code != ERR_WORKSPACE_CONFLICT)
        return error_wrap(err, err->code, "the workspace keeps its last state");
    fault_describe_lost_lease(err);
    return -1;
}

static int unload(struct run_files *files, const struct plan *plan, const struct outcome *outcome,
                  const struct secrets *secrets, bool may_retry, struct json *result,
                  struct error *err)
{
    const struct capture *output =
        plan->kind == KIND_EXEC ? &outcome->steps[plan->main_step].output : NULL;
    if (files->copy.tree && save(files, plan, outcome, secrets, err) < 0 &&
        note_failure(err, ERR_WORKSPACE_NOT_SAVED, may_retry, true, result) < 0)
        return -1;
    if (plan->has_large_output && outbound_move_large(files, output, secrets, result, err) < 0 &&
        note_failure(err, ERR_OUTPUT_TOO_LARGE, may_retry, false, result) < 0)
        return -1;
    if (files->staged.collect &&
        (verdict_of_helper(plan, outcome, STEP_GATHER, ERR_COLLECT_FAILED, err) < 0 ||
         outbound_collect(files, secrets, result, err) < 0))
        return note_failure(err, ERR_COLLECT_FAILED, may_retry, false, result);
    return 0;
}

int run_files_unload(struct run_files *files, const struct plan *plan,
                     const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                     struct json *result, struct error *err)
{
    contents_done(&files->contents);
    int status = unload(files, plan, outcome, secrets, may_retry, result, err);
    blob_store_done(&files->contents.blobs);
    if (secrets->count > 0) /* The message may quote a file name that holds a secret. */
        json_put(result, "message", secrets_redact_json(secrets, json_get(result, "message")));
    return status;
}

void run_files_update_copy(struct run_files *files)
{
    struct error err;
    files->copy.bytes = replica_bytes(&files->after);
    if (replica_update(files->transfers->store, &files->copy.key, &files->before, &files->after,
                       &files->contents, &err) < 0)
        log_warning("this worker's copy of a workspace is lost: %s", err.message);
}

struct json *run_files_describe_workspace(const struct run_files *files)
{
    struct json *workspace = json_new_object();
    json_put_string(workspace, "name", files->lease.name);
    if (files->is_pinned) {
        json_put_boolean(workspace, "pinned", true);
        return workspace;
    }
    bool has_changed = files->next_head.state == WORKSPACE_LIVE;
    const struct workspace *head = has_changed ? &files->next_head : &files->lease.head;
    json_put_integer(workspace, "revision", head->revision);
    json_put_boolean(workspace, "changed", has_changed);
    json_put_boolean(workspace, "created", files->lease.answer == LEASE_CREATED);
    json_put_string(workspace, "listing", *head->listing.text ? head->listing.text : NULL);
    json_put_integer(workspace, "bytes", head->bytes);
    json_put_integer(workspace, "entries", head->entries);
    json_put_integer(workspace, "fetched_bytes", files->fetched_bytes);
    json_put_integer(workspace, "uploaded_bytes", files->uploaded_bytes);
    if (files->is_stored && files->left_out_count > 0) {
        json_add(workspace, "left_out", json_new_strings(&files->left_out));
        json_put_integer(workspace, "left_out_count", files->left_out_count);
    }
    return workspace;
}
