#include "shared/unit/manifest_shape.h"

#include "shared/base/text.h"
#include "shared/unit/manifest.h"

const char *const unit_mode_names[] = {
    "native", "wrapped_command", "project", "inline", "repository", NULL,
};
const char *const input_mode_names[] = {
    "json_stdin", "cli_args", "env_vars", "input_file_json", NULL,
};
const char *const output_mode_names[] = {
    "json_stdout", "tagged_stdout_json", "output_file_json", "text_stdout", "exit_code_only", NULL,
};
static const char *const placements[] = { "local_only", "remote_only", "local_or_remote", NULL };

/* clang-format off */
#define MEMBERS(...) (const struct shape[]){ __VA_ARGS__, { 0 } }
#define REQUIRED(name, kind) { name, kind, .rules = SHAPE_REQUIRED }
#define NOT_BLANK(name) { name, SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NOT_BLANK }
#define NULLABLE(name, kind) { name, kind, .fallback = "null" }
#define LIMIT(name, kind) { name, kind, SHAPE_POSITIVE, .fallback = "null" }
#define SWITCH(name, value) { name, SHAPE_BOOLEAN, .fallback = (value) }
#define STRING_LIST(name) { name, SHAPE_LIST, .fallback = "[]", .items = &shape_string }
#define STRING_MAP(name) { name, SHAPE_MAP, .fallback = "{}", .items = &shape_string }
#define OBJECT(name, value, ...) \
    { name, SHAPE_OBJECT, .fallback = (value), .members = MEMBERS(__VA_ARGS__) }
#define OBJECT_LIST(name, ...) \
    { name, SHAPE_LIST, .fallback = "[]", \
      .items = &(const struct shape){ .type = SHAPE_OBJECT, .members = MEMBERS(__VA_ARGS__) } }
/* May be left out, and has only one value. */
#define FIXED(name, value) \
    { name, SHAPE_STRING, .fallback = "\"" value "\"", \
      .choices = (const char *const[]){ value, NULL } }
#define SOURCE(kind, ...) \
    { "artifact_source", SHAPE_OBJECT, SHAPE_REQUIRED, \
      .members = MEMBERS(FIXED("kind", kind), NOT_BLANK("ref"), ##__VA_ARGS__) }
#define OPTIONAL_BUILD { "build_config", SHAPE_OBJECT, .fallback = "null", .members = build }

static const struct shape build[] = {
    STRING_LIST("command"),
    STRING_MAP("environment"),
    NULLABLE("dependency_lock_hash", SHAPE_STRING),
    { 0 },
};

static const struct shape common[] = {
    REQUIRED("unit_id", SHAPE_STRING),
    { "version", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "1" },
    { "onboarding_mode", SHAPE_STRING, SHAPE_REQUIRED, .choices = unit_mode_names },
    OBJECT("run_config", "{}",
           STRING_LIST("command"),
           NULLABLE("working_directory", SHAPE_STRING),
           STRING_MAP("environment")),
    { "input_mode", SHAPE_STRING, SHAPE_REQUIRED, .choices = input_mode_names },
    { "output_mode", SHAPE_STRING, SHAPE_REQUIRED, .choices = output_mode_names },
    REQUIRED("input_contract_ref", SHAPE_STRING),
    REQUIRED("output_contract_ref", SHAPE_STRING),
    OBJECT_LIST("environment_variables",
                REQUIRED("name", SHAPE_STRING),
                NULLABLE("value", SHAPE_STRING),
                NULLABLE("secret_ref", SHAPE_STRING)),
    OBJECT_LIST("dependencies",
                REQUIRED("name", SHAPE_STRING),
                NULLABLE("version", SHAPE_STRING),
                NULLABLE("source", SHAPE_STRING)),
    STRING_LIST("capability_requests"),
    OBJECT("resource_limits", "{}",
           LIMIT("cpu_cores", SHAPE_NUMBER),
           LIMIT("memory_mb", SHAPE_INTEGER),
           LIMIT("timeout_seconds", SHAPE_INTEGER),
           LIMIT("max_processes", SHAPE_INTEGER),
           NULLABLE("network_access", SHAPE_BOOLEAN)),
    LIMIT("timeout_seconds", SHAPE_INTEGER),
    STRING_MAP("cache_identity_fields"),
    OBJECT("audit_settings", "{}",
           SWITCH("enabled", "true"),
           SWITCH("capture_stdout", "true"),
           SWITCH("capture_stderr", "true"),
           SWITCH("capture_inputs", "true"),
           SWITCH("capture_outputs", "true")),
    { "execution_placement", SHAPE_STRING, .fallback = "\"local_only\"", .choices = placements },
    SWITCH("side_effect", "false"),
    OBJECT("integrity", "null",
           REQUIRED("digest", SHAPE_STRING),
           NULLABLE("signed_at", SHAPE_ANY),
           NULLABLE("signer", SHAPE_STRING)),
    { "metadata", SHAPE_MAP, .fallback = "{}" },
    { 0 },
};

static const struct shape *const by_mode[] = {
    [MODE_NATIVE] = MEMBERS(
        FIXED("runtime", "python"),
        FIXED("entrypoint_type", "python_callable"),
        SOURCE("python_module"),
        OPTIONAL_BUILD,
        REQUIRED("callable_ref", SHAPE_STRING)),
    [MODE_WRAPPED_COMMAND] = MEMBERS(
        FIXED("runtime", "command"),
        FIXED("entrypoint_type", "command"),
        SOURCE("command"),
        OPTIONAL_BUILD),
    [MODE_PROJECT] = MEMBERS(
        FIXED("runtime", "project"),
        FIXED("entrypoint_type", "project"),
        SOURCE("project_archive"),
        { "build_config", SHAPE_OBJECT, SHAPE_REQUIRED, .members = build },
        NOT_BLANK("project_archive_ref")),
    [MODE_INLINE] = MEMBERS(
        FIXED("runtime", "python"),
        FIXED("entrypoint_type", "command"),
        SOURCE("inline_source", NOT_BLANK("source"), FIXED("language", "python")),
        OPTIONAL_BUILD),
    [MODE_REPOSITORY] = MEMBERS(
        FIXED("runtime", "python"),
        FIXED("entrypoint_type", "command"),
        SOURCE("repository_checkout",
               REQUIRED("commit_sha", SHAPE_STRING),
               REQUIRED("config_digest", SHAPE_STRING),
               REQUIRED("repository_id", SHAPE_INTEGER),
               REQUIRED("installation_id", SHAPE_INTEGER)),
        OPTIONAL_BUILD),
};

/* While the mode is unknown, so is what these should hold. */
static const struct shape of_any_mode[] = {
    { .key = "runtime" },
    { .key = "entrypoint_type" },
    { .key = "artifact_source", .rules = SHAPE_REQUIRED },
    { .key = "build_config" },
    { .key = "callable_ref" },
    { .key = "project_archive_ref" },
    { 0 },
};
/* clang-format on */

struct shape manifest_shape(const struct json *document)
{
    const char *name = json_get_string(document, "onboarding_mode");
    int mode = name ? text_choice(name, unit_mode_names) : -1;
    return (struct shape){
        .type = SHAPE_OBJECT,
        .members = common,
        .more_members = mode < 0 ? of_any_mode : by_mode[mode],
    };
}
