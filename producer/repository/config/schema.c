/* Step 4: the shape of the document, as tables and a walk over them. */
#include <math.h>
#include <string.h>

#include "producer/repository/config/config.h"
#include "shared/base/text.h"

#define SHAPE_INVALID "manifest_shape_invalid"
#define HIDDEN_KEY "***REDACTED***"

#define NAME_CHARACTERS_MAX 64
#define PATH_CHARACTERS_MAX 512
#define PATH_SEGMENTS_MAX 32

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

struct alphabet {
    const char *first;
    const char *rest;
};

static const struct alphabet script_names = { LOWER, LOWER DIGITS "_-" };
static const struct alphabet variable_names = { UPPER, UPPER DIGITS "_" };
static const struct alphabet capability_names = { LOWER, LOWER DIGITS "_.:-" };

struct rule {
    const char *key; /* In a list of `fields`, which ends with a rule that has none. */
    bool required;
    bool nullable;
    const char *code; /* For a wrong value. NULL stands for SHAPE_INVALID. */

    /* A rule has either choices, or a test with what passes it in words. */
    const char *const *choices;
    bool (*fits)(const struct json *value);
    const char *wanted;

    const struct rule *fields; /* Of a mapping with fixed keys. */
    const struct rule *items;  /* Of a list, or of a mapping whose keys follow `names`. */
    const struct rule *names;
};

static bool is_name(const char *text, const struct alphabet *alphabet)
{
    return text && strspn(text, alphabet->first) > 0 && strlen(text) <= NAME_CHARACTERS_MAX &&
           text[strspn(text, alphabet->rest)] == '\0';
}

static bool is_script_name(const struct json *value)
{
    return is_name(json_string(value), &script_names);
}

static bool is_variable_name(const struct json *value)
{
    return is_name(json_string(value), &variable_names);
}

static bool is_capability(const struct json *value)
{
    return is_name(json_string(value), &capability_names);
}

static bool is_text(const struct json *value, size_t characters_max)
{
    size_t characters = 0;
    for (const char *at = json_string(value); at && *at; at++)
        characters += (*at & 0xC0) != 0x80;
    return json_string(value) && characters <= characters_max;
}

static bool is_variable_value(const struct json *value)
{
    return is_text(value, 1024) && !json_text_has_nul(json_string(value));
}

static bool is_smoke_text(const struct json *value)
{
    return is_text(value, 256);
}

static bool is_path(const struct json *value)
{
    const char *rest = json_string(value);
    if (!is_text(value, PATH_CHARACTERS_MAX) || json_text_has_nul(rest) || strchr(rest, '\\'))
        return false;
    for (int count = 0; count < PATH_SEGMENTS_MAX; count++) {
        struct slice segment = { rest, strcspn(rest, "/") };
        if (segment.size == 0 || slice_equal(segment, slice_of("..")))
            return false;
        if (rest[segment.size] == '\0')
            return true;
        rest += segment.size + 1;
    }
    return false;
}

static bool is_positive_number(const struct json *value)
{
    double number = json_double(value, 0);
    return number > 0 && isfinite(number);
}

static bool is_positive_integer(const struct json *value)
{
    return json_double(value, 0) > 0 && !strpbrk(json_number_text(value), ".eE");
}

static bool is_exit_code(const struct json *value)
{
    int64_t code = json_integer(value, -1);
    return code >= 0 && code <= 255;
}

static bool is_mapping(const struct json *value)
{
    return json_type(value) == JSON_OBJECT;
}

static bool is_filled_mapping(const struct json *value)
{
    return is_mapping(value) && json_first(value);
}

static bool is_short_list(const struct json *value)
{
    return json_type(value) == JSON_ARRAY && json_count(value) <= 16;
}

#define CHOICES(...)                                                                               \
    .choices = (const char *const[])                                                               \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define FIELDS(list) .fits = is_mapping, .wanted = "a mapping", .fields = (list)
#define LIST_OF(rule) .fits = is_short_list, .wanted = "a list of up to 16", .items = &(rule)
#define LIMIT .nullable = true, .fits = is_positive_integer, .wanted = "an integer above 0"
#define PATH                                                                                       \
    .fits = is_path,                                                                               \
    .wanted = "a path from the repository's root, such as src/main.py, with no \"..\", backslash " \
              "or spare slash, of up to 512 characters and 32 segments"

static const struct rule path = { PATH };

static const struct rule script_name = {
    .fits = is_script_name,
    .wanted = "a name of up to 64 of a-z, 0-9, _ and -, a letter first (quote yes, no, on and off)",
};

static const struct rule variable_name = {
    .fits = is_variable_name,
    .wanted = "a name of up to 64 of A-Z, 0-9 and _, a letter first (quote YES, NO, ON and OFF)",
};

static const struct rule variable_value = {
    .fits = is_variable_value,
    .wanted = "a string of up to 1024 characters, without NUL (quote numbers, dates, yes and no)",
};

static const struct rule capability = {
    .fits = is_capability,
    .wanted = "a name of up to 64 of a-z, 0-9 and _.:-, a letter first",
};

static const struct rule input_fields[] = {
    { .key = "mode", CHOICES("json_stdin", "none") },
    { 0 },
};

static const struct rule output_fields[] = {
    { .key = "mode", CHOICES("json_stdout", "exit_code_only") },
    { 0 },
};

static const struct rule resource_fields[] = {
    { .key = "cpu_cores",
      .nullable = true,
      .fits = is_positive_number,
      .wanted = "a number above 0" },
    { .key = "memory_mb", LIMIT },
    { .key = "timeout_seconds", LIMIT },
    { .key = "max_processes", LIMIT },
    { 0 },
};

static const struct rule network_fields[] = {
    { .key = "access", CHOICES("none", "full"), .code = "network_mode_unsupported" },
    { 0 },
};

static const struct rule smoke_fields[] = {
    { .key = "files_exist", LIST_OF(path) },
    { .key = "exit_code", .fits = is_exit_code, .wanted = "an integer from 0 to 255" },
    { .key = "stdout_contains",
      .nullable = true,
      .fits = is_smoke_text,
      .wanted = "a string of up to 256 characters (quote numbers, dates, yes and no)" },
    { 0 },
};

static const struct rule script_fields[] = {
    { .key = "entry", .required = true, PATH },
    { .key = "runtime", .required = true, CHOICES("python3"), .code = "unsupported_runtime" },
    { .key = "working_directory", PATH },
    { .key = "input", FIELDS(input_fields) },
    { .key = "output", FIELDS(output_fields) },
    { .key = "environment",
      .fits = is_mapping,
      .wanted = "a mapping of NAME: value",
      .names = &variable_name,
      .items = &variable_value },
    { .key = "resources", FIELDS(resource_fields) },
    { .key = "network", FIELDS(network_fields) },
    { .key = "capabilities", LIST_OF(capability) },
    { .key = "smoke", .nullable = true, FIELDS(smoke_fields) },
    { 0 },
};

static const struct rule script = { FIELDS(script_fields) };

static const struct rule root_fields[] = {
    { .key = "schema_version", .fits = is_positive_integer, .wanted = "1" },
    { .key = "scripts",
      .required = true,
      .fits = is_filled_mapping,
      .wanted = "a mapping from a name to a script",
      .names = &script_name,
      .items = &script },
    { 0 },
};

static void check_value(const struct rule *rule, const struct json *value, const char *pointer,
                        struct problems *problems);

/* A key that is no name may be a secret in the wrong place. No name needs escaping. */
static char *pointer_to(const char *parent, const char *key)
{
    bool shown = is_name(key, &script_names) || is_name(key, &variable_names);
    return string_format("%s/%s", parent, shown ? key : HIDDEN_KEY);
}

static void check_key_is_known(const struct rule *fields, const char *key, const char *parent,
                               struct problems *problems)
{
    AUTO_STRINGS struct strings known = { 0 };
    struct suggestion suggestion = { .word = key };
    for (const struct rule *field = fields; field->key; field++) {
        if (text_equal(field->key, key))
            return;
        strings_add(&known, field->key);
        suggestion_offer(&suggestion, field->key);
    }

    AUTO_FREE char *pointer = pointer_to(parent, key);
    AUTO_FREE char *all = strings_join(&known, ", ");
    problems_add(problems, REPOSITORY_CONFIG_FILE, pointer, SHAPE_INVALID,
                 suggestion.best ? "this key is unknown; did you mean %s?"
                                 : "this key is unknown; remove it, or use one of: %s",
                 suggestion.best ? suggestion.best : all);
}

static void check_fields(const struct rule *fields, const struct json *mapping, const char *parent,
                         struct problems *problems)
{
    for (const struct rule *field = fields; field->key; field++) {
        AUTO_FREE char *pointer = pointer_to(parent, field->key);
        const struct json *value = json_get(mapping, field->key);
        if (value || field->required)
            check_value(field, value, pointer, problems);
    }
    JSON_FOR_EACH(member, mapping)
        check_key_is_known(fields, json_key(member), parent, problems);
}

static void check_items(const struct rule *rule, const struct json *collection, const char *parent,
                        struct problems *problems)
{
    size_t index = 0;
    JSON_FOR_EACH(item, collection) {
        AUTO_FREE char *pointer = rule->names ? pointer_to(parent, json_key(item))
                                              : string_format("%s/%zu", parent, index++);
        if (rule->names) {
            AUTO_JSON struct json *name = json_new_string(json_key(item));
            AUTO_FREE char *name_pointer = string_format("%s/[key]", pointer);
            check_value(rule->names, name, name_pointer, problems);
        }
        check_value(rule->items, item, pointer, problems);
    }
}

static bool follows(const struct rule *rule, const struct json *value)
{
    if (rule->choices)
        return json_string(value) && text_choice(json_string(value), rule->choices) >= 0;
    return rule->fits(value);
}

static void report(const struct rule *rule, const struct json *value, const char *pointer,
                   struct problems *problems)
{
    AUTO_FREE char *wanted =
        rule->choices ? text_list_choices(rule->choices) : string_copy(rule->wanted);
    const char *fault = !value ? "missing" : json_is_set(value) ? "not valid" : "empty";
    problems_add(problems, REPOSITORY_CONFIG_FILE, pointer,
                 value && rule->code ? rule->code : SHAPE_INVALID, "this is %s; write %s", fault,
                 wanted);
}

static void check_value(const struct rule *rule, const struct json *value, const char *pointer,
                        struct problems *problems)
{
    if (rule->nullable && json_type(value) == JSON_NULL)
        return;
    if (!follows(rule, value))
        report(rule, value, pointer, problems);
    else if (rule->fields)
        check_fields(rule->fields, value, pointer, problems);
    else if (rule->items)
        check_items(rule, value, pointer, problems);
}

int repository_check_schema(const struct json *document, struct problems *problems)
{
    size_t before = problems_total(problems);
    check_fields(root_fields, document, "", problems);
    return problems_total(problems) == before ? 0 : -1;
}
