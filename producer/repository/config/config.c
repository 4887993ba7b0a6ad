/* From a file's bytes to its one script: steps 1 to 5. */
#include "producer/repository/config/config.h"

#include <stdlib.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/yaml.h"

static const struct yaml_limits limits = {
    .bytes = REPOSITORY_CONFIG_BYTES_MAX,
    .events = 10000,
    .depth = 16,
};

static const char *const fault_codes[] = {
    [YAML_FAULT_TOO_LARGE] = "yaml_too_large",
    [YAML_FAULT_NOT_UTF8] = "yaml_not_utf8",
    [YAML_FAULT_TOO_COMPLEX] = "yaml_too_complex",
    [YAML_FAULT_ALIAS] = "yaml_alias_forbidden",
    [YAML_FAULT_DOCUMENTS] = "yaml_multidoc_forbidden",
    [YAML_FAULT_TOO_DEEP] = "yaml_too_deep",
    [YAML_FAULT_SYNTAX] = "yaml_parse_error",
    [YAML_FAULT_REPEATED_KEY] = "yaml_duplicate_key",
    [YAML_FAULT_ROOT] = "yaml_root_not_mapping",
};

static int refuse(struct problems *problems, const char *pointer, const char *code,
                  const char *message)
{
    problems_add(problems, REPOSITORY_CONFIG_FILE, pointer, code, "%s", message);
    return -1;
}

int repository_config_read(struct slice text, struct repository_config **ret_config,
                           struct problems *problems)
{
    if (!text.data)
        return refuse(problems, "", "config_missing",
                      "there is no such file; commit one at the root of the repository");

    AUTO_JSON struct json *document = NULL;
    enum yaml_fault fault;
    struct error err;
    if (yaml_parse_strict(text, &limits, &document, &fault, &err) < 0)
        return refuse(problems, "", fault_codes[fault], err.message);
    if (json_integer(json_get(document, "schema_version"), 0) != 1)
        return refuse(problems, "/schema_version", "schema_version_unsupported",
                      "the only version is the integer 1; write `schema_version: 1`");
    if (repository_check_schema(document, problems) < 0)
        return -1;

    const struct json *scripts = json_get(document, "scripts");
    if (json_count(scripts) > 1)
        return refuse(problems, "/scripts", "multiple_scripts_unsupported",
                      "a repository can have only one script; remove the others");

    struct repository_config *config = NEW(struct repository_config);
    config->document = TAKE(document);
    config->script = json_first(scripts);
    config->digest = digest_of(text);
    *ret_config = config;
    return 0;
}

void repository_config_free(struct repository_config *config)
{
    if (!config)
        return;
    json_free(config->document);
    free(config);
}

char *repository_path(const struct repository_config *config, const char *field)
{
    const char *path = json_string(json_at(config->script, field));
    return path_normalise(path ? path : ".");
}

int repository_refuse(const struct repository_config *config, struct problems *problems,
                      const char *field, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);

    AUTO_FREE char *pointer = string_format("/scripts/%s%s", json_key(config->script), field);
    return refuse(problems, pointer, code, message);
}

bool repository_wants_network(const struct repository_config *config)
{
    return text_equal(json_string(json_at(config->script, "/network/access")), "full");
}
