#include "shared/settings/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/encoding.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/number.h"
#include "shared/format/yaml.h"

static bool is_list(const struct setting *setting)
{
    return setting->type == TYPE_WORDS || setting->type == TYPE_REPEATED;
}

/* Without one of these everything is allowed, so an empty one must not pass for absent. */
static bool is_narrowing(enum setting_id id)
{
    return id == SETTING_ALLOW_COMMAND || id == SETTING_ALLOW_RUNTIME;
}

static char *variable_name(const struct setting *setting)
{
    char *name = string_format("RUNFLEET_%s", setting->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static int add_integer(struct strings *values, const struct setting *setting, const char *value,
                       const char *origin, struct error *err)
{
    int64_t integer;
    if (!json_is_number_text(value) || !number_to_integer(value, &integer) ||
        integer < setting->least || integer > setting->most)
        return error_set(err, ERR_USAGE,
                         "%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                         origin, setting->least, setting->most, value);
    strings_add_owned(values, string_format("%" PRId64, integer));
    return 0;
}

static int add_one(struct strings *values, const struct setting *setting, const char *value,
                   const char *origin, struct error *err)
{
    bool truth;
    if (setting->type == TYPE_INTEGER)
        return add_integer(values, setting, value, origin, err);
    if (setting->type == TYPE_SWITCH && !text_to_boolean(value, &truth))
        return error_set(err, ERR_USAGE, "%s must be true or false, not \"%s\"", origin, value);
    if (*value == '\0')
        return error_set(err, ERR_USAGE, "%s is empty; give a value or leave it out", origin);
    if (setting->choices && text_choice(value, setting->choices) < 0) {
        AUTO_FREE char *choices = text_list_choices(setting->choices);
        return error_set(err, ERR_USAGE, "%s must be %s, not \"%s\"", origin, choices, value);
    }
    strings_add(values, value);
    return 0;
}

static int add_each(struct settings *settings, enum setting_id id, const struct strings *parts,
                    const char *origin, struct error *err)
{
    settings->given[id] = true;
    if (parts->count == 0 && is_narrowing(id))
        return error_set(err, ERR_USAGE,
                         "%s is empty; name those to allow, or leave it out to allow all", origin);
    for (size_t i = 0; i < parts->count; i++)
        if (add_one(&settings->values[id], &setting_table[id], parts->items[i], origin, err) < 0)
            return -1;
    return 0;
}

static void split(const struct setting *setting, const char *value, struct strings *parts)
{
    if (setting->type == TYPE_WORDS)
        strings_add_split(parts, value, ',');
    else
        strings_add(parts, value);
}

int settings_add(struct settings *settings, enum setting_id id, const char *value,
                 const char *origin, struct error *err)
{
    AUTO_STRINGS struct strings parts = { 0 };
    split(&setting_table[id], value, &parts);
    if (!is_list(&setting_table[id]))
        strings_done(&settings->values[id]);
    return add_each(settings, id, &parts, origin, err);
}

static bool is_open(const struct settings *settings, enum setting_id id)
{
    return settings->accepted[id] && !settings->given[id] && !setting_table[id].flag_only;
}

static int read_variable(struct settings *settings, enum setting_id id, struct error *err)
{
    AUTO_FREE char *name = variable_name(&setting_table[id]);
    struct slice trimmed = text_trim(slice_of(getenv(name)));
    if (trimmed.size == 0)
        return getenv(name) && is_narrowing(id) ? settings_add(settings, id, "", name, err) : 0;
    AUTO_FREE char *value = memory_copy(trimmed.data, trimmed.size);
    if (setting_table[id].type != TYPE_REPEATED)
        return settings_add(settings, id, value, name, err);

    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, value, '\n');
    return add_each(settings, id, &lines, name, err);
}

/* NULL unless the value is a string, a number or a boolean. */
static const char *scalar_text(const struct json *value)
{
    if (json_type(value) == JSON_BOOLEAN)
        return json_is_true(value) ? "true" : "false";
    return json_text(value);
}

/* `key` may be NULL. */
static bool add_scalar(const char *key, const struct json *value, struct strings *parts)
{
    const char *text = scalar_text(value);
    if (text)
        strings_add_owned(parts, key ? string_format("%s=%s", key, text) : string_copy(text));
    return text != NULL;
}

/* A list gives its items. A map gives KEY=VALUE for each member, or for each item of its list. */
static bool flatten(const struct setting *setting, const struct json *value, struct strings *parts)
{
    if (setting->type == TYPE_TREE) {
        strings_add_owned(parts, json_print(value, JSON_COMPACT));
        return true;
    }
    if (scalar_text(value)) {
        split(setting, scalar_text(value), parts);
        return true;
    }
    JSON_FOR_EACH(item, value) {
        const char *key = json_type(value) == JSON_OBJECT ? json_key(item) : NULL;
        bool has_many = key && setting->type == TYPE_WORDS && json_type(item) == JSON_ARRAY;
        if (!has_many && !add_scalar(key, item, parts))
            return false;
        JSON_FOR_EACH(inner, item)
            if (!add_scalar(key, inner, parts))
                return false;
    }
    return is_list(setting);
}

static int find_key(const char *path, const char *key, enum setting_id *ret_id, struct error *err)
{
    AUTO_FREE char *name = string_copy(key);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';

    struct suggestion suggestion = { .word = name };
    for (enum setting_id id = SETTING_END + 1; id < SETTING_COUNT; id++) {
        if (setting_table[id].flag_only || id == SETTING_CONFIG)
            continue;
        *ret_id = id;
        if (strcmp(setting_table[id].name, name) == 0)
            return 0;
        suggestion_offer(&suggestion, setting_table[id].name);
    }
    if (suggestion.best)
        return error_set(err, ERR_USAGE, "%s: unknown setting \"%s\"; did you mean \"%s\"?", path,
                         key, suggestion.best);
    return error_set(err, ERR_USAGE, "%s: unknown setting \"%s\"; --help lists them", path, key);
}

static int read_member(struct settings *settings, const char *path, enum setting_id id,
                       const struct json *value, struct error *err)
{
    const struct setting *setting = &setting_table[id];
    AUTO_FREE char *origin = string_format("%s: %s", path, json_key(value));
    AUTO_STRINGS struct strings parts = { 0 };
    if (!flatten(setting, value, &parts))
        return error_set(err, ERR_USAGE, "%s must be %s", origin,
                         is_list(setting) ? "a flat list of values" : "a single value");

    settings->by_file[id] = true;
    AUTO_FREE char *folder = path_parent(path);
    for (size_t i = 0; setting->is_path && i < parts.count; i++) {
        if (parts.items[i][0] == '/' || parts.items[i][0] == '\0')
            continue;
        AUTO_FREE char *relative = parts.items[i];
        parts.items[i] = path_join(folder, relative);
    }
    return add_each(settings, id, &parts, origin, err);
}

static int read_file(struct settings *settings, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *document = NULL;
    if (text_file_read(path, YAML_BYTES_MAX, &text, err) < 0)
        return error_wrap(err, ERR_USAGE, "--config");
    if (yaml_parse(buffer_slice(&text), &document, err) < 0)
        return error_wrap(err, ERR_USAGE, "%s", path);
    if (json_is_set(document) && json_type(document) != JSON_OBJECT)
        return error_set(err, ERR_USAGE, "%s must hold lines of `setting: value`", path);

    bool seen[SETTING_COUNT] = { 0 };
    JSON_FOR_EACH(member, document) {
        enum setting_id id = SETTING_END;
        if (find_key(path, json_key(member), &id, err) < 0)
            return -1;
        if (seen[id])
            return error_set(err, ERR_USAGE, "%s gives %s twice; remove one", path,
                             json_key(member));
        seen[id] = true;
        if (is_open(settings, id) && (json_is_set(member) || is_narrowing(id)) &&
            read_member(settings, path, id, member, err) < 0)
            return -1;
    }
    return 0;
}

static int add_file_and_defaults(struct settings *settings, struct error *err)
{
    const char *path = settings_text(settings, SETTING_CONFIG);
    if (path && read_file(settings, path, err) < 0)
        return -1;

    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (!settings->given[id] && setting_table[id].fallback)
            strings_add(&settings->values[id], setting_table[id].fallback);
    return 0;
}

int settings_complete(struct settings *settings, struct error *err)
{
    memcpy(settings->by_flag, settings->given, sizeof settings->by_flag);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (is_open(settings, id) && read_variable(settings, id, err) < 0)
            return -1;
    return add_file_and_defaults(settings, err);
}

int settings_read_again(const struct settings *before, struct settings *settings, struct error *err)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        settings->accepted[id] = before->accepted[id];
        settings->by_flag[id] = before->by_flag[id];
        settings->given[id] = before->given[id] && !before->by_file[id];
        if (settings->given[id])
            strings_add_all(&settings->values[id], &before->values[id]);
    }
    return add_file_and_defaults(settings, err);
}

void settings_done(struct settings *settings)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        strings_done(&settings->values[id]);
}

const char *settings_text(const struct settings *settings, enum setting_id id)
{
    return settings->values[id].count > 0 ? settings->values[id].items[0] : NULL;
}

int64_t settings_integer(const struct settings *settings, enum setting_id id)
{
    const char *text = settings_text(settings, id);
    int64_t integer;
    return text && text_to_integer(text, &integer) ? integer : 0;
}

bool settings_switch(const struct settings *settings, enum setting_id id)
{
    const char *text = settings_text(settings, id);
    bool truth;
    return text && text_to_boolean(text, &truth) && truth;
}

const struct strings *settings_list(const struct settings *settings, enum setting_id id)
{
    return &settings->values[id];
}

void settings_add_flags(const struct settings *settings, enum setting_id id, struct strings *argv)
{
    for (size_t i = 0; i < settings->values[id].count; i++)
        strings_add_owned(
            argv, string_format("--%s=%s", setting_table[id].name, settings->values[id].items[i]));
}

int settings_require(const struct settings *settings, enum setting_id id, struct error *err)
{
    const struct setting *setting = &setting_table[id];
    if (settings->values[id].count > 0)
        return 0;
    AUTO_FREE char *variable = variable_name(setting);
    return error_set(err, ERR_USAGE, "give --%s %s%s%s (%s)", setting->name, setting->placeholder,
                     setting->flag_only ? "" : " or set ", setting->flag_only ? "" : variable,
                     setting->help);
}
