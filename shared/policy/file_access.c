#include "shared/policy/file_access.h"

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/record/files.h"
#include "shared/record/mount.h"

#define REMEDY "or set metadata.runfleet.accepts_files in its manifest"

#define refuse(err, ...) error_set(err, ERR_FILES_NOT_ALLOWED, __VA_ARGS__)

static bool accepts_files(const struct unit *unit)
{
    return json_is_true(json_get(unit->extras, "accepts_files"));
}

static bool sees_more(const struct request *request, const struct unit *unit)
{
    return access_has_secrets(request, unit) || json_first(json_get(unit->extras, "mounts")) ||
           json_get(unit->extras, "container");
}

bool file_access_is_free(const struct policy *policy, const struct request *request,
                         const struct unit *unit)
{
    if (request->kind != KIND_UNIT || accepts_files(unit))
        return true;
    bool runs_any_code = false;
    for (enum request_kind kind = KIND_INLINE; kind < KIND_COUNT; kind++)
        runs_any_code |= policy->allows[kind] && policy->commands.count == 0;
    return runs_any_code && !sees_more(request, unit) && !unit_wants_network(unit);
}

static int admit_file(const struct policy *policy, const struct json *file, bool is_free,
                      bool has_inputs, struct error *err)
{
    DONE(file_spec_done) struct file_spec spec = { 0 };
    DONE(grant_done) struct grant grant = { 0 };
    if (file_spec_read(file, &spec, err) < 0)
        return -1;
    if (!is_free && (!path_within(spec.path, INPUTS_FOLDER) || spec.source == FILE_LINK ||
                     spec.source == FILE_FROM_WORKSPACE))
        return refuse(err,
                      "this unit takes files only in " INPUTS_FOLDER ", and no links or copies of "
                      "its own, so not %.200s; put it there, " REMEDY,
                      spec.path);
    if (has_inputs && path_within(spec.path, INPUTS_FOLDER))
        return refuse(err,
                      "the policy of %s shows a folder of the host as " INPUTS_FOLDER ", so there "
                      "is no room for %.200s; give it another `path`",
                      policy->topic, spec.path);
    if (spec.source != FILE_FROM_HOST)
        return 0;
    if (grant_find(&policy->mounts, spec.value, MOUNT_READ, &grant, err) < 0)
        return -1;
    return mount_check_source(&policy->blocked, spec.value, err);
}

static int admit_mounts(const struct json *mounts, struct error *err)
{
    JSON_FOR_EACH(mount, mounts) {
        AUTO_FREE char *target = path_normalise(json_get_string(mount, "target"));
        if (path_within(target, "/tmp") || (path_within(target, WORKSPACE_PATH) &&
                                            !path_within(target, WORKSPACE_PATH "/" INPUTS_FOLDER)))
            return refuse(
                err, "this unit takes no mount on %.200s; choose a target such as /data, " REMEDY,
                target);
    }
    return 0;
}

static int admit_collect(const struct json *collect, struct error *err)
{
    DONE(collect_spec_done) struct collect_spec spec = { 0 };
    if (collect_spec_read(collect, &spec, err) < 0)
        return -1;
    for (size_t i = 0; i < spec.globs.count; i++)
        if (!text_after(spec.globs.items[i], OUTPUT_FOLDER "/"))
            return refuse(
                err,
                "this unit has secrets, mounts or a container, so only what is in " OUTPUT_FOLDER
                "/ can be collected, and not %.200s; ask for that, " REMEDY,
                spec.globs.items[i]);
    return 0;
}

/* With these and a file of its own, a request could run anything under a listed name. */
static int admit_variables(const struct policy *policy, const struct request *request,
                           struct error *err)
{
    const struct json *document = request->document;
    if (policy->commands.count == 0 ||
        !(request->workspace || json_get(document, "files") || json_get(document, "mounts")))
        return 0;
    JSON_FOR_EACH(variable, json_at(document, "/exec/env"))
        if (text_equal(json_key(variable), "PATH") || text_after(json_key(variable), "LD_"))
            return refuse(err,
                          "the policy of %s lists its commands, so a request with files cannot "
                          "set %.100s; leave that out",
                          policy->topic, json_key(variable));
    return 0;
}

int file_access_admit(const struct policy *policy, const struct request *request,
                      const struct unit *unit, struct error *err)
{
    bool is_free = file_access_is_free(policy, request, unit);
    const struct json *collect = json_get(request->document, "collect");
    if (request->workspace && !is_free)
        return refuse(err,
                      "this unit takes no workspace; send files to " INPUTS_FOLDER ", " REMEDY);
    if (json_is_true(json_get(request->document, "layout")) && !is_free)
        return refuse(err, "this unit takes no `layout`; leave that out, " REMEDY);
    if (request->workspace && unit && policy_pinned_folder(policy, request->workspace))
        return refuse(err,
                      "the workspace \"%.256s\" is a folder of the host, where a unit's files have "
                      "no place; use exec, code or tool",
                      request->workspace);
    JSON_FOR_EACH(file, json_get(request->document, "files"))
        if (admit_file(policy, file, is_free, policy->inputs && !unit, err) < 0)
            return -1;
    if (!is_free &&
        (admit_mounts(json_get(request->document, "mounts"), err) < 0 ||
         (collect && unit && sees_more(request, unit) && admit_collect(collect, err) < 0)))
        return -1;
    return admit_variables(policy, request, err);
}
