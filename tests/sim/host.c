/* The model of a worker's host: its launcher, its user and its disk. Files have no content here. A
 * workspace is only its listing, which names the attempt that left it; its lease and its commit are
 * the real ones. */
#include <errno.h>
#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/record/result.h"
#include "shared/unit/loader.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/trace.h"
#include "worker/files/run_files.h"
#include "worker/process/launch.h"
#include "worker/process/privilege.h"

int launch_backend(const struct settings *settings, struct host *host, struct error *err)
{
    (void)settings, (void)host, (void)err;
    return 0;
}

/* Without a reader, the worker reads its config itself. */
int reader_start(const struct settings *settings, const struct backend *backend,
                 struct reader *reader, struct error *err)
{
    (void)settings, (void)backend, (void)reader, (void)err;
    return 0;
}

int privilege_reserve_descriptors(size_t slots, struct error *err)
{
    (void)slots, (void)err;
    return 0;
}

int privilege_drop(const char *user, int owned_fd, struct error *err)
{
    (void)user, (void)owned_fd, (void)err;
    return 0;
}

int units_load(const char *path, struct unit_keeper *keeper, struct catalog *catalog,
               struct error *err)
{
    (void)path;
    AUTO_JSON struct json *manifests = unit_manifests();
    JSON_FOR_EACH(manifest, manifests) {
        AUTO_PROBLEMS struct problems problems = { 0 };
        struct unit *unit = unit_new(manifest, "", &problems);
        if (!unit)
            return problems_to_error(&problems, ERR_MALFORMED, err);
        const struct unit_folder folder = { .document = manifest, .unit = unit };
        if (keeper->keep(keeper, &folder, err) < 0)
            return -1;
        catalog_add(catalog, unit);
    }
    return 0;
}

int store_open(const char *state_dir, struct store *store, struct error *err)
{
    (void)state_dir, (void)err;
    *store = (struct store){ string_copy("the simulated disk"), -1 };
    return 0;
}

static void take_a_while(void)
{
    thread_sleep(chance_scaled(100, 20 * MILLISECONDS));
}

int store_check(const struct store *store, struct error *err)
{
    take_a_while();
    if (now_us() >= current_process()->disk_full_until_us)
        return 0;
    errno = ENOSPC;
    return error_errno(err, ERR_SYSTEM, "write to %s", store->path);
}

int folder_remove(int dir_fd, const char *name)
{
    (void)dir_fd, (void)name;
    return 0;
}

int run_files_load(struct run_files *files, struct request *request,
                   const struct file_target *target, struct error *err)
{
    (void)request, (void)target;
    if (store_check(files->transfers->store, err) < 0)
        return -1;
    if (now_us() < current_process()->redis_away_until_us)
        return error_set(err, ERR_UNREACHABLE, "the blob store is away");
    free(files->staged.workspace_tree);
    files->staged.workspace_tree = string_copy(files->lease.head.listing.text);
    return 0;
}

static int announce(const struct run_files *files, const struct digest *listing, struct error *err)
{
    const struct transfers *transfers = files->transfers;
    AUTO(redis_free) struct redis *redis = NULL;
    if (!transfers->heads)
        return 0;
    if (redis_connect(transfers->heads, &redis, err) < 0)
        return -1;
    return workspace_announce(&(struct workspaces){ redis, transfers->fleet }, files->lease.key,
                              files->lease.owner.text, listing, err);
}

static int save(struct run_files *files, const struct plan *plan, const struct outcome *outcome,
                struct error *err)
{
    if (outcome->step_count < plan->step_count)
        return error_set(err, ERR_WORKSPACE_NOT_SAVED, "the run was stopped");
    struct attempt *attempt =
        attempt_of_output(buffer_text(&outcome->steps[plan->main_step].output.bytes));
    const struct digest listing = check_listing_made(attempt, &files->lease.owner);
    attempt->left = listing;
    if (announce(files, &listing, err) < 0)
        return -1;
    faults_notice(MOMENT_FILES_STORED, current_process());
    files->next_head = (struct workspace){ .state = WORKSPACE_LIVE,
                                           .revision = files->lease.head.revision + 1,
                                           .listing = listing };
    return 0;
}

int run_files_unload(struct run_files *files, const struct plan *plan,
                     const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                     struct json *result, struct error *err)
{
    (void)secrets;
    take_a_while();
    files->is_stored = save(files, plan, outcome, err) == 0;
    if (files->is_stored)
        return 0;
    if (err->code == ERR_UNREACHABLE && may_retry)
        return -1;
    if (err->code != ERR_WORKSPACE_CONFLICT)
        err->code = ERR_WORKSPACE_NOT_SAVED;
    result_set_verdict(result, err);
    return 0;
}

void run_files_update_copy(struct run_files *files)
{
    (void)files;
    take_a_while();
}
