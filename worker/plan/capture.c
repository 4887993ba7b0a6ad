#include "worker/plan/capture.h"

#include <string.h>

#include "shared/record/result.h"

static bool is_wanted(const struct unit *unit, const char *key)
{
    const struct json *settings =
        unit ? json_get(unit->manifest->document, "audit_settings") : NULL;
    return !settings || json_is_true(json_get(settings, key));
}

static void note_incomplete(struct json *content, const char *key)
{
    json_append(json_get(content, "incomplete"), json_new_string(key));
}

/* Half of a value would be another value, so one that is too large or too deep is left out. */
static void add_value(struct json *content, const char *key, const struct json *value,
                      const struct secrets *secrets)
{
    if (!json_is_set(value))
        return;
    AUTO_JSON struct json *clean = secrets ? secrets_redact_json(secrets, value) : NULL;
    AUTO_FREE char *text = clean ? json_print(clean, JSON_COMPACT) : NULL;
    struct json *kept = NULL;
    if (text && strlen(text) <= CAPTURE_BYTES_MAX &&
        json_parse(slice_of(text), &kept, &(struct error){ 0 }) == 0)
        json_add(content, key, kept);
    else
        note_incomplete(content, key);
}

static void add_stream(struct json *content, const char *key, const struct json *result)
{
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    AUTO_BUFFER struct buffer whole = { 0 };
    json_add_bytes_to(&whole, json_get_string(result, key));

    struct slice kept =
        result_stream_prefix(buffer_slice(&whole), CAPTURE_BYTES_MAX - strlen("\"\""));
    json_put(content, key, json_new_bytes(kept));
    if (kept.size < whole.size || json_is_true(json_get(result, flag)))
        note_incomplete(content, key);
}

struct json *capture_content(const struct request *request, const struct unit *unit,
                             const struct secrets *secrets, const struct json *result)
{
    if (!is_wanted(unit, "enabled"))
        return NULL;
    struct json *content = json_new_object();
    json_add(content, "incomplete", json_new_array());
    if (request->kind != KIND_UNIT)
        add_value(content, "program", request->body, secrets);
    if (is_wanted(unit, "capture_inputs"))
        add_value(content, "input", request->input, secrets);
    if (is_wanted(unit, "capture_outputs"))
        add_value(content, "output", json_get(result, "output"), &(struct secrets){ 0 });
    if (is_wanted(unit, "capture_stdout"))
        add_stream(content, "stdout", result);
    if (is_wanted(unit, "capture_stderr"))
        add_stream(content, "stderr", result);
    return content;
}
