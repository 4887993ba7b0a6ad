#include "worker/plan/files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/listing.h"
#include "shared/record/mount.h"

#define MOVING_TIMEOUT_MS (600 * MS_PER_SECOND)

int64_t files_gathered_limit(const struct collect_spec *collect)
{
    return collect->total_bytes + (int64_t)LISTING_BYTES_MAX;
}

int64_t files_snapshot_limit(const struct policy *policy)
{
    return policy->workspace_bytes + 2 * (int64_t)LISTING_BYTES_MAX;
}

char *files_host_mount_point(size_t index)
{
    return string_format("/tmp/.runfleet/%zu", index);
}

static void mount_file(const struct plan_spec *spec, const struct file_spec *file, size_t index,
                       struct plan *plan)
{
    AUTO_FREE char *target =
        file->is_read_only ? path_join(WORKSPACE_PATH, file->path) : files_host_mount_point(index);
    AUTO_FREE char *source =
        file->source == FILE_FROM_HOST
            ? string_copy(file->value)
            : string_format("%s/%zu", spec->staged_files->read_only_tree, index);
    plan_add_mount(plan, source, target, MOUNT_READ);
}

static struct step *add_mover(struct plan *plan, enum step_kind kind, int64_t first_argument)
{
    AUTO_FREE char *text = string_format("%" PRId64, first_argument);
    struct step *step = plan_add_helper(plan, kind, text, WORKSPACE_PATH);
    step->spec.timeout_ms = MOVING_TIMEOUT_MS;
    step->runs_anyway = kind != STEP_PUT;
    return step;
}

int files_compile_in(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    const struct staged_files *staged_files = spec->staged_files;
    const char *workspace = spec->request->workspace;
    const char *pinned = workspace ? policy_pinned_folder(spec->policy, workspace) : NULL;
    if (pinned)
        plan_add_mount(plan, pinned, WORKSPACE_PATH, MOUNT_AS_WORKSPACE);
    if (!spec->unit && spec->policy->inputs)
        plan_add_mount(plan, spec->policy->inputs, WORKSPACE_PATH "/" INPUTS_FOLDER, MOUNT_READ);
    if (!staged_files)
        return 0;

    if (staged_files->unit_names.count > 0)
        plan_add_mount(plan, spec->tree, UNIT_FILES_PATH, MOUNT_READ);
    if (staged_files->workspace_tree) {
        free(plan->sandbox.tree);
        plan->sandbox.tree = string_copy(staged_files->workspace_tree);
    }
    size_t index = 0;
    JSON_FOR_EACH(each, json_get(spec->request->document, "files")) {
        DONE(file_spec_done) struct file_spec file = { 0 };
        if (file_spec_read(each, &file, err) < 0)
            return -1;
        if (file_spec_is_mounted(&file))
            mount_file(spec, &file, index, plan);
        index++;
    }
    if (staged_files->incoming_fd >= 0)
        add_mover(plan, STEP_PUT, 0)->input_fd = staged_files->incoming_fd;
    return 0;
}

static void add_gather(const struct staged_files *staged_files, struct plan *plan)
{
    const struct collect_spec *collect = staged_files->collect;
    struct step *step = add_mover(plan, STEP_GATHER, collect->files);
    strings_add_owned(&step->spec.argv, string_format("%" PRId64, collect->file_bytes));
    strings_add_owned(&step->spec.argv, string_format("%" PRId64, collect->total_bytes));
    strings_add_all(&step->spec.argv, &collect->globs);
    step->output_fd = staged_files->gathered_fd;
    step->spec.output_bytes = files_gathered_limit(collect);
}

void files_add_scaffold(struct plan *plan, const char *folder)
{
    if (text_equal(folder, ".") || !*folder || *folder == '/' ||
        strings_contain(&plan->scaffold, folder))
        return;
    AUTO_FREE char *parent = path_parent(folder);
    strings_add(&plan->scaffold, folder);
    files_add_scaffold(plan, parent);
}

/* What the plan itself puts at `path` is no part of the workspace. */
static void leave_out(struct plan *plan, const char *path, bool is_mount, struct strings *kept)
{
    const char *inner = path_within(path, WORKSPACE_PATH);
    if (!inner || !*inner)
        return;
    AUTO_FREE char *parent = path_parent(inner);
    strings_add_owned(kept, string_format("%s%s", is_mount ? "/" : "", inner));
    files_add_scaffold(plan, parent);
}

static void add_snapshot(const struct plan_spec *spec, struct plan *plan)
{
    struct step *step = add_mover(plan, STEP_SNAPSHOT, spec->policy->workspace_bytes);
    step->output_fd = spec->staged_files->snapshot_fd;
    step->spec.output_bytes = files_snapshot_limit(spec->policy);
    strings_add_all(&step->spec.argv, &spec->staged_files->unit_names);
    for (size_t i = 0; i < plan->sandbox.mount_targets.count; i++)
        leave_out(plan, plan->sandbox.mount_targets.items[i], true, &step->spec.argv);
    for (const struct step *each = plan->steps; each < step; each++) {
        if (each->spec.kind != STEP_STAGE && each->spec.kind != STEP_COLLECT)
            continue;
        AUTO_FREE char *path = path_join(each->spec.directory, each->spec.argv.items[0]);
        leave_out(plan, path, false, &step->spec.argv);
    }
}

static int check_overlaps(const struct strings *targets, struct error *err)
{
    for (size_t i = 0; i < targets->count; i++) {
        const char *outer = targets->items[i];
        for (size_t j = 0; j < targets->count && !text_equal(outer, WORKSPACE_PATH); j++)
            if (i != j && path_within(targets->items[j], outer))
                return error_set(err, ERR_FILES_NOT_ALLOWED,
                                 "%.200s lies in %.200s, and each is read-only or a mount; keep "
                                 "them apart",
                                 targets->items[j], outer);
    }
    return 0;
}

int files_compile_out(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    if (!spec->staged_files)
        return 0;
    if (spec->staged_files->collect)
        add_gather(spec->staged_files, plan);
    if (spec->staged_files->workspace_tree)
        add_snapshot(spec, plan);
    return check_overlaps(&plan->sandbox.mount_targets, err);
}
