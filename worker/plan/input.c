#include "worker/plan/input.h"

#include <ctype.h>
#include <string.h>

#include "shared/base/map.h"

#define VARIABLE_PREFIX "ZEROTH_INPUT_"

/* Names what keeps `text` from being an argument, or gives NULL. */
static const char *find_obstacle(const char *text)
{
    if (text && json_text_has_nul(text))
        return "a NUL character";
    return text && json_text_has_surrogate(text) ? "half of a surrogate pair" : NULL;
}

static int inject_arguments(const struct json *input, struct strings *arguments, struct error *err)
{
    JSON_FOR_EACH(member, input) {
        const char *key = json_key(member);
        const char *text = json_string(member);
        if (!*key)
            return error_set(err, ERR_INPUT_INVALID,
                             "an empty key would become the argument \"--\"; give it a name");
        const char *obstacle = find_obstacle(key) ? find_obstacle(key) : find_obstacle(text);
        if (obstacle)
            return error_set(err, ERR_INPUT_INVALID,
                             "\"%.60s\" holds %s, which no argument can carry; use the input mode "
                             "json_stdin",
                             key, obstacle);
        strings_add_owned(arguments, string_format("--%s", key));
        strings_add_owned(arguments, text ? string_copy(text) : json_print(member, JSON_SPACED));
    }
    return 0;
}

static char *variable_name(const char *key)
{
    struct buffer name = { 0 };
    buffer_add_text(&name, VARIABLE_PREFIX);
    size_t bare = name.size;
    bool after_gap = false;
    for (const unsigned char *at = (const unsigned char *)key; *at; at++) {
        bool is_kept = *at < 0x80 && isalnum(*at);
        if (is_kept && after_gap && name.size > bare)
            buffer_add_char(&name, '_');
        if (is_kept)
            buffer_add_char(&name, (char)toupper(*at));
        after_gap = !is_kept;
    }
    if (name.size == bare)
        buffer_add_text(&name, "VALUE");
    return buffer_take_text(&name);
}

static int inject_variables(const struct json *input, struct strings *variables, struct error *err)
{
    DONE(map_done) struct map members = { 0 };
    JSON_FOR_EACH(member, input) {
        AUTO_FREE char *name = variable_name(json_key(member));
        const struct json *rival = map_put(&members, slice_of(name), member);
        if (rival)
            return error_set(
                err, ERR_INPUT_INVALID,
                "the keys \"%.60s\" and \"%.60s\" would both become %.100s; rename one",
                json_key(rival), json_key(member), name);
        AUTO_FREE char *value = json_print(member, JSON_SPACED);
        strings_add_owned(variables, string_format("%s=%s", name, value));
    }
    return 0;
}

int input_check_type(const struct json *input, struct error *err)
{
    if (json_type(input) != JSON_OBJECT)
        return error_set(err, ERR_INPUT_INVALID, "the input must be an object, not %s",
                         json_type_name(json_type(input)));
    return 0;
}

int input_inject(enum input_mode mode, const struct json *input, const char *file_path,
                 struct injection *injection, struct error *err)
{
    if (input_check_type(input, err) < 0)
        return -1;

    switch (mode) {
    case INPUT_JSON_STDIN:
        json_write(&injection->stdin_bytes, input, JSON_SPACED);
        break;
    case INPUT_CLI_ARGS:
        return inject_arguments(input, &injection->arguments, err);
    case INPUT_ENV_VARS:
        return inject_variables(input, &injection->variables, err);
    case INPUT_FILE_JSON:
        json_write(&injection->file, input, JSON_INDENTED);
        strings_set_variable(&injection->variables, "ZEROTH_INPUT_FILE", file_path);
        break;
    }
    return 0;
}

void injection_done(struct injection *injection)
{
    buffer_done(&injection->stdin_bytes);
    strings_done(&injection->arguments);
    strings_done(&injection->variables);
    buffer_done(&injection->file);
}
