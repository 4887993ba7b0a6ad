#include "worker/plan/capture.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/record/result.h"

static bool is_wanted(const struct unit *unit, const char *key)
{
    const struct json *settings =
        unit ? json_get(unit->manifest->document, "audit_settings") : NULL;
    return !settings || json_is_true(json_get(settings, key));
}

/* All of stdout counts, and not only what parses: a run that fails may have printed half of it. */
static bool prints_its_output(const struct unit *unit)
{
    return unit->manifest->output_mode != OUTPUT_FILE_JSON &&
           unit->manifest->output_mode != OUTPUT_EXIT_CODE_ONLY;
}

/* A replay may hold the result of an earlier version, whose settings are not at hand. */
static bool is_of_other_version(const struct unit *unit, const struct json *result)
{
    const char *digest = json_string(json_at(result, "/unit/digest"));
    return unit && digest && !text_equal(digest, unit->manifest->digest.text);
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
        json_parse_data(slice_of(text), &kept, &(struct error){ 0 }) == 0)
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

static void add_part(struct json *content, const char *key, const struct unit *unit,
                     const struct json *result)
{
    if (is_of_other_version(unit, result))
        note_incomplete(content, key);
    else if (text_equal(key, "output"))
        add_value(content, key, json_get(result, key), &(struct secrets){ 0 });
    else
        add_stream(content, key, result);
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
    bool keeps_output = is_wanted(unit, "capture_outputs");
    if (keeps_output)
        add_part(content, "output", unit, result);
    if (is_wanted(unit, "capture_stdout") && (keeps_output || !prints_its_output(unit)))
        add_part(content, "stdout", unit, result);
    if (is_wanted(unit, "capture_stderr"))
        add_part(content, "stderr", unit, result);
    return content;
}
