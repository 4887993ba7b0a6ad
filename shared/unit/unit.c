#include "shared/unit/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/record/mount.h"
#include "shared/record/request.h"
#include "shared/record/secret_ref.h"
#include "shared/unit/container.h"
#include "shared/unit/quota.h"
#include "shared/unit/retry.h"

#define EXTRAS "/metadata/runfleet"
#define READ_ONLY_PATHS_MAX 16

static const struct shape extras_members[] = {
    { "idempotent", SHAPE_BOOLEAN, .fallback = "false" },
    { "disk_mb", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    { "mounts", SHAPE_LIST, .size_max = MOUNTS_MAX, .items = &mount_shape },
    { "read_only_paths", SHAPE_LIST, .size_max = READ_ONLY_PATHS_MAX, .items = &shape_name },
    { "allowed_env_keys", SHAPE_LIST, .items = &shape_name },
    { "build_limits", SHAPE_OBJECT, .members = limits_members },
    { "retry", SHAPE_OBJECT, .members = retry_members },
    { "concurrency", SHAPE_OBJECT, .members = concurrency_members },
    { "throttle", SHAPE_OBJECT, .members = throttle_members },
    { "resident", SHAPE_OBJECT, .members = resident_members },
    { "batch", SHAPE_OBJECT, .members = batch_members },
    { "accepts_files", .type = SHAPE_BOOLEAN },
    { "container", .type = SHAPE_MAP },
    { "protocol", SHAPE_STRING, .choices = (const char *const[]){ "agent", NULL } },
    { 0 },
};
static const struct shape extras_shape = { .type = SHAPE_OBJECT, .members = extras_members };

struct review {
    struct unit *unit;
    const struct json *document;
    const char *file;
    struct problems *problems;
};

#define complain(review, ...) problems_add((review)->problems, (review)->file, __VA_ARGS__)

bool unit_id_can_be_requested(const char *id)
{
    int64_t version;
    free(request_split_unit(id, &version));
    return version == 0 && strlen(id) <= REQUEST_ID_BYTES_MAX && utf8_is_valid(slice_of(id));
}

static void review_id(const struct review *review)
{
    if (!unit_id_can_be_requested(review->unit->manifest->unit_id))
        complain(review, "/unit_id", "invalid_unit_id",
                 "must have at most %d bytes and no NUL, and not end in @ and a number",
                 REQUEST_ID_BYTES_MAX);
}

static void review_command(const struct review *review, const char *pointer)
{
    const struct json *command = json_at(review->document, pointer);
    if (text_equal(json_string(json_first(command)), ""))
        complain(review, pointer, "invalid_command", "must start with a program's name");
    JSON_FOR_EACH(argument, command)
        if (json_text_has_nul(json_string(argument)))
            complain(review, pointer, "invalid_command", "an argument cannot hold a NUL character");
}

static void review_variable(const struct review *review, const char *pointer, const char *name,
                            const char *value)
{
    if (!text_is_variable_name(name))
        complain(review, pointer, "invalid_environment", "\"%.60s\" cannot be a variable's name",
                 name);
    else if (value && json_text_has_nul(value))
        complain(review, pointer, "invalid_environment", "%.60s cannot hold a NUL character", name);
}

static void review_environment(const struct review *review)
{
    static const char *const maps[] = { "/run_config/environment", "/build_config/environment" };
    for (size_t i = 0; i < ARRAY_LENGTH(maps); i++)
        JSON_FOR_EACH(variable, json_at(review->document, maps[i]))
            review_variable(review, maps[i], json_key(variable), json_string(variable));
    JSON_FOR_EACH(variable, json_get(review->document, "environment_variables")) {
        review_variable(review, "/environment_variables", json_get_string(variable, "name"),
                        json_get_string(variable, "value"));
        const char *ref = json_get_string(variable, "secret_ref");
        struct error err;
        if (ref && *ref && secret_check_ref(ref, &err) < 0)
            complain(review, "/environment_variables", "invalid_secret_ref", "%s", err.message);
    }
}

/* Gives NULL, and complains, unless the path stays in the workspace. */
static char *inner_path(const struct review *review, const char *pointer, const char *path)
{
    AUTO_FREE char *clean = path_normalise(path);
    if (clean && clean[0] != '/' && !json_text_has_nul(clean))
        return TAKE(clean);
    complain(review, pointer, "path_escapes_workspace",
             "\"%.100s\" must be a relative path without \"..\"", path);
    return NULL;
}

static void review_mounts(const struct review *review)
{
    AUTO_STRINGS struct strings targets = { 0 };
    struct error err;
    JSON_FOR_EACH(each, json_get(review->unit->extras, "mounts"))
        if (mount_check(each, &targets, &err) < 0)
            complain(review, EXTRAS "/mounts", "invalid_mount", "%s", err.message);
}

static void review_protocol(const struct review *review)
{
    const struct manifest *manifest = review->unit->manifest;
    if (unit_is_agent(review->unit) &&
        (manifest->mode == MODE_NATIVE || manifest->input_mode != INPUT_JSON_STDIN ||
         manifest->output_mode != OUTPUT_JSON_STDOUT))
        complain(review, EXTRAS "/protocol", "invalid_protocol",
                 "an agent is a program that reads stdin and answers on stdout; use the modes "
                 "json_stdin and json_stdout, in a unit that is not native");
}

static void review_retry(const struct review *review)
{
    const struct json *retry = json_get(review->unit->extras, "retry");
    struct error err;
    if (retry && retry_check(retry, &err) < 0)
        complain(review, EXTRAS "/retry", "invalid_retry", "%s", err.message);
    if (json_integer(json_get(retry, "max_attempts"), 1) > 1 &&
        unit_side_effect(review->unit) != SIDE_EFFECT_NO && !unit_is_idempotent(review->unit))
        complain(review, EXTRAS "/retry", "retry_not_safe",
                 "a retry could repeat the unit's side effect; remove it, or say `idempotent: "
                 "true` or `side_effect: false` if that is so");
}

/* `given` is the extras before the shape has taken null for absent. */
static void review_resident(const struct review *review, const struct json *given)
{
    struct unit *unit = review->unit;
    const struct json *stated = json_get(unit->extras, "resident");
    struct error err;
    if (json_type(json_get(given, "resident")) == JSON_NULL)
        complain(review, EXTRAS "/resident", SHAPE_ERROR,
                 "has no value; write `resident: {}` for the defaults, or leave it out");
    else if (stated && residence_read(stated, unit->manifest, unit_is_agent(unit), &unit->residence,
                                      &err) < 0)
        complain(review, EXTRAS "/resident", "invalid_resident", "%s", err.message);
}

static void review_batch(const struct review *review, const struct json *given)
{
    struct unit *unit = review->unit;
    const struct json *stated = json_get(unit->extras, "batch");
    struct error err;
    if (json_type(json_get(given, "batch")) == JSON_NULL)
        complain(review, EXTRAS "/batch", SHAPE_ERROR,
                 "has no value; write `batch: {}` for the defaults, or leave it out");
    else if (stated &&
             batching_read(stated, unit->manifest, unit_is_agent(unit), &unit->batching, &err) < 0)
        complain(review, EXTRAS "/batch", "invalid_batch", "%s", err.message);
}

/* The shape takes null for absent, so a quota whose lines are commented out would limit nothing. */
static void review_empty_quotas(const struct review *review, const struct json *extras)
{
    for (const char *const *name = quota_kind_names; *name; name++) {
        const struct json *stated = json_get(extras, *name);
        AUTO_FREE char *place = string_format(EXTRAS "/%s", *name);
        if (stated && !json_is_set(stated))
            complain(review, place, SHAPE_ERROR, "has no value; give it one, or leave it out");
    }
}

static void review_extras(const struct review *review)
{
    const struct json *given = json_at(review->document, EXTRAS);
    struct json *extras = json_is_set(given) ? json_copy(given) : json_new_object();
    review->unit->extras = extras;
    review_empty_quotas(review, extras);
    if (!shape_apply(&extras_shape, extras, review->file, EXTRAS, review->problems))
        return;

    container_review(json_get(extras, "container"), review->file, EXTRAS "/container",
                     review->problems);
    review_mounts(review);
    review_protocol(review);
    review_retry(review);
    review_resident(review, given);
    review_batch(review, given);
    quotas_review(extras, review->file, EXTRAS, review->problems);
    JSON_FOR_EACH(path, json_get(extras, "read_only_paths"))
        free(inner_path(review, EXTRAS "/read_only_paths", json_string(path)));
}

static struct limits stated_limits(const struct unit *unit)
{
    const struct json *document = unit->manifest->document;
    struct limits limits = limits_read(json_get(document, "resource_limits"));
    double *timeout = &limits.amount[LIMIT_TIMEOUT_SECONDS];
    *timeout = fmin(*timeout, json_double(json_get(document, "timeout_seconds"), 0));
    limits.amount[LIMIT_DISK_MB] = json_double(json_get(unit->extras, "disk_mb"), 0);
    return limits;
}

struct unit *unit_new(const struct json *document, const char *file, struct problems *problems)
{
    size_t before = problems_total(problems);
    AUTO(unit_free) struct unit *unit = NEW(struct unit);
    unit->manifest = manifest_read(document, file, problems);
    if (!unit->manifest)
        return NULL;

    const struct review review = { unit, unit->manifest->document, file, problems };
    const char *pointer = "/run_config/working_directory";
    const char *folder = json_string(json_at(review.document, pointer));
    unit->working_directory = inner_path(&review, pointer, folder ? folder : ".");
    review_id(&review);
    review_command(&review, "/run_config/command");
    review_command(&review, "/build_config/command");
    review_environment(&review);
    review_extras(&review);
    unit->limits = stated_limits(unit);
    return problems_total(problems) == before ? TAKE(unit) : NULL;
}

void unit_free(struct unit *unit)
{
    if (!unit)
        return;
    manifest_free(unit->manifest);
    json_free(unit->extras);
    contracts_done(&unit->contracts);
    free(unit->working_directory);
    free(unit);
}

const char *unit_pinned_digest(const struct unit *unit)
{
    const char *stated = json_get_string(unit->manifest->integrity, "digest");
    const char *bare = text_after(stated, "sha256:");
    if (!stated)
        return unit->manifest->digest.text;
    return bare ? bare : stated;
}

void unit_check_integrity(const struct unit *unit, const char *file, struct problems *problems)
{
    const char *digest = unit->manifest->digest.text;
    if (!text_equal(unit_pinned_digest(unit), digest))
        problems_add(problems, file, "/integrity/digest", error_name(ERR_TRUSTED_DIGEST_MISMATCH),
                     "does not match the manifest, whose digest is %s; undo the change to the "
                     "manifest, or update this",
                     digest);
}

/* The registry holds this digest, so what goes into it can never change. */
struct digest unit_content_digest(const struct unit *unit)
{
    AUTO_JSON struct json *contracts = contracts_to_json(&unit->contracts);
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "runfleet-unit-v1\n%s\n%d\n%s\n", unit->manifest->digest.text,
                  unit->manifest->states_side_effect, unit->files.text);
    json_write(&text, contracts, JSON_SPACED);
    return digest_of(buffer_slice(&text));
}

struct json *unit_describe(const struct unit *unit)
{
    if (!unit)
        return NULL;
    struct json *description = json_new_object();
    json_put_string(description, "id", unit->manifest->unit_id);
    json_put_integer(description, "version", unit->manifest->version);
    json_put_string(description, "digest", unit->manifest->digest.text);
    json_put_string(description, "files_digest", *unit->files.text ? unit->files.text : NULL);
    return description;
}

bool unit_has_secrets(const struct unit *unit)
{
    JSON_FOR_EACH(variable, json_get(unit->manifest->document, "environment_variables"))
        if (json_get_string(variable, "secret_ref"))
            return true;
    return false;
}

bool unit_needs_build(const struct unit *unit)
{
    const struct manifest *manifest = unit->manifest;
    return json_at(manifest->document, "/dependencies/0") ||
           (manifest->mode == MODE_PROJECT &&
            json_at(manifest->document, "/build_config/command/0"));
}

bool unit_wants_network(const struct unit *unit)
{
    return json_is_true(json_at(unit->manifest->document, "/resource_limits/network_access")) ||
           container_wants_network(json_get(unit->extras, "container"));
}

bool unit_is_agent(const struct unit *unit)
{
    return unit && text_equal(json_get_string(unit->extras, "protocol"), "agent");
}

enum side_effect unit_side_effect(const struct unit *unit)
{
    if (json_is_true(json_get(unit->manifest->document, "side_effect")))
        return SIDE_EFFECT_YES;

    bool reaches_out = unit_wants_network(unit) ||
                       mounts_can_write(json_get(unit->extras, "mounts")) ||
                       container_leaves_traces(json_get(unit->extras, "container"));
    return reaches_out && !unit->manifest->states_side_effect ? SIDE_EFFECT_UNKNOWN
                                                              : SIDE_EFFECT_NO;
}

bool unit_is_idempotent(const struct unit *unit)
{
    return json_is_true(json_get(unit->extras, "idempotent"));
}
