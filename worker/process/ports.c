#include "worker/process/ports.h"

#include "shared/base/clock.h"
#include "worker/environment/environments.h"
#include "worker/environment/registry.h"
#include "worker/environment/schema_fetcher.h"
#include "worker/environment/vault.h"
#include "worker/executor/sandbox.h"
#include "worker/files/delayed_blobs.h"
#include "worker/files/run_files.h"
#include "worker/live/broadcast.h"
#include "worker/redis/journal.h"

static int check_disk(const struct environments *environments, struct error *err)
{
    return store_check(environments->store, err);
}

static bool shrink_cache(struct environments *environments)
{
    return tree_cache_shrink(&environments->tree_cache);
}

static struct cached_tree *hold_tree(struct environments *environments, const struct digest *digest)
{
    return tree_cache_hold(&environments->tree_cache, digest);
}

static void offload_transfer(struct transfers *transfers, struct chore *chore)
{
    pool_submit(transfers->pool, chore);
}

static bool lock_workspace(struct run_files *files, struct task *task)
{
    return lease_lock(&files->lease, task);
}

static void ask_for_lease(struct run_files *files, struct task *done)
{
    lease_acquire(&files->lease, done);
}

static int check_lease(const struct run_files *files, struct error *err)
{
    return lease_check(&files->lease, err);
}

static const struct workspace *head_of(const struct run_files *files)
{
    return &files->lease.head;
}

static void step_aside(struct run_files *files)
{
    lease_step_aside(&files->lease);
}

static void name_sandbox(struct run_files *files, const struct token *sandbox)
{
    lease_name_sandbox(&files->lease, sandbox);
}

static const struct staged_files *staged(const struct run_files *files)
{
    return &files->staged;
}

static bool is_stored(const struct run_files *files)
{
    return files->is_stored;
}

static struct commit commit_of(const struct run_files *files)
{
    if (files->next_head.state != WORKSPACE_LIVE)
        return (struct commit){ 0 };
    return (struct commit){ files->lease.key, files->lease.owner.text, &files->next_head };
}

static void end_commit(struct run_files *files, bool has_succeeded)
{
    if (has_succeeded) {
        lease_note_commit(&files->lease, &files->next_head, files->copy.tree);
    } else {
        files->next_head = (struct workspace){ 0 };
        files->is_stored = false;
    }
}

const struct ports worker_ports = {
    .timers = { clock_monotonic_ms, clock_unix_ms, loop_post, loop_post_after },
    .offload = pool_submit,
    .random_token = token_new,
    .fetch_schema = schema_fetcher_submit,
    .log = { log_line, log_set_run, log_is_json },
    .executor = { sandbox_execute, sandbox_stop },
    .units = {
        .is_current = registry_is_current,
        .needs_fetching = environments_need_fetching,
        .request_tree = environments_request_tree,
        .release_tree = environments_release_tree,
        .read_secrets = vault_read,
        .hold_tree = hold_tree,
        .let_go_of_tree = tree_cache_release,
    },
    .disk = { check_disk, shrink_cache },
    .files = {
        .open = run_files_new,
        .close = run_files_free,
        .lock = lock_workspace,
        .ask_for_lease = ask_for_lease,
        .check_lease = check_lease,
        .make_room = run_files_make_room,
        .drop_copy = run_files_drop_copy,
        .staged = staged,
        .is_stored = is_stored,
        .commit = commit_of,
        .end_commit = end_commit,
        .describe_workspace = run_files_describe_workspace,
        .head = head_of,
        .keep = run_files_keep,
        .step_aside = step_aside,
        .name_sandbox = name_sandbox,
        .rebase = run_files_rebase,
        .offload = offload_transfer,
        .load = run_files_load,
        .unload = run_files_unload,
        .update_copy = run_files_update_copy,
        .keep_blobs = delayed_blobs_keep,
    },
    .live = { broadcast_new, broadcast_attach, broadcast_detach, broadcast_end },
    .journal = { journal_count_deaths, journal_show_runs, journal_show_waits, journal_show_contract,
                 journal_lease_key, journal_forget_elements },
};
