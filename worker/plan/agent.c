#include "worker/plan/agent.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/policy/access.h"

#define COMPLAINT_SHOWN_BYTES_MAX 400

static struct json *describe_secrets(const struct plan_spec *spec)
{
    AUTO_STRINGS struct strings secrets = { 0 };
    access_list_secrets(spec->request, spec->unit, &secrets);
    struct json *values = json_new_object();
    for (size_t i = 0; i < secrets.count; i++) {
        char *ref = strchr(secrets.items[i], '=');
        *ref++ = '\0';
        json_put_string(values, secrets.items[i], secrets_value(spec->secrets, ref));
    }
    return values;
}

int agent_write_input(const struct plan_spec *spec, struct buffer *stdin_bytes, struct error *err)
{
    const struct request *request = spec->request;
    if (json_get(request->input, "_secrets") || json_get(request->input, "_workspace"))
        return error_set(err, ERR_INPUT_INVALID,
                         "an agent's `_secrets` and `_workspace` are not input; use the request's "
                         "`secrets` and `workspace`");

    AUTO_JSON struct json *payload = json_copy(request->input);
    if (!json_get(payload, "agent_id"))
        json_put_string(payload, "agent_id", spec->unit->manifest->unit_id);
    if (!json_get(payload, "model"))
        json_put_string(payload, "model", "");
    AUTO_JSON struct json *secrets = describe_secrets(spec);
    if (json_first(secrets))
        json_add(payload, "_secrets", TAKE(secrets));
    if (request->workspace)
        json_put_string(payload, "_workspace", request->workspace);
    json_write(stdin_bytes, payload, JSON_SPACED);
    return 0;
}

/* How much of `text` can be JSON, as far as its strings tell. An answer may quote the markers, so
 * only one outside a string ends it. Two such scans that overlap always disagree on what is in a
 * string, and a third would end one of them: no byte is looked at more than twice. */
static size_t span_json(struct slice text)
{
    bool in_string = false;
    for (size_t at = 0; at < text.size; at++) {
        struct slice rest = slice_from(text, at);
        if (*rest.data == '"')
            in_string = !in_string;
        else if (in_string)
            at += *rest.data == '\\';
        else if (*rest.data == '\\' || slice_starts_with(rest, AGENT_END_MARKER) ||
                 slice_starts_with(rest, AGENT_START_MARKER))
            return at;
    }
    return text.size;
}

static int find_answer(struct slice text, struct json **ret_answer, struct error *err)
{
    AUTO_JSON struct json *answer = NULL;
    const char *fault = "there is no " AGENT_START_MARKER;
    for (const char *start;
         text.size > 0 &&
         (start = memmem(text.data, text.size, AGENT_START_MARKER, strlen(AGENT_START_MARKER)));) {
        text = slice_from(text, (size_t)(start - text.data) + strlen(AGENT_START_MARKER));
        struct slice inside = { text.data, span_json(text) };
        AUTO_JSON struct json *value = NULL;
        fault = "no JSON object stands between " AGENT_START_MARKER " and " AGENT_END_MARKER;
        if (!slice_starts_with(slice_from(text, inside.size), AGENT_END_MARKER) ||
            json_parse_data(inside, &value, &(struct error){ 0 }) < 0 ||
            json_type(value) != JSON_OBJECT)
            continue;
        json_free(answer);
        answer = TAKE(value);
        text = slice_from(text, inside.size);
    }
    if (!answer)
        return error_set(err, ERR_OUTPUT_UNREADABLE, "the agent's stdout has no answer: %s", fault);
    *ret_answer = TAKE(answer);
    return 0;
}

/* Moves a member to `to`, or puts `fallback` there if it is absent or null. Owns `fallback`, whose
 * type the member must have. */
static int move_member(struct json *from, const char *key, struct json *fallback, struct json *to,
                       struct error *err)
{
    enum json_type wanted = json_type(json_add(to, key, fallback));
    if (!json_is_set(json_get(from, key)))
        return 0;
    enum json_type found = json_type(json_put(to, key, json_remove(from, key)));
    if (found != wanted)
        return error_set(err, ERR_OUTPUT_INVALID, "`%s` in the agent's answer must be %s, not %s",
                         key, json_type_name(wanted), json_type_name(found));
    return 0;
}

static int complete_tool_results(struct json *output, struct error *err)
{
    AUTO_JSON struct json *complete = json_new_array();
    JSON_FOR_EACH(given, json_get(output, "tool_results")) {
        if (json_type(given) != JSON_OBJECT)
            return error_set(err, ERR_OUTPUT_INVALID,
                             "each of the agent's `tool_results` must be an object, not %s",
                             json_type_name(json_type(given)));
        struct json *each = json_append(complete, json_new_object());
        if (move_member(given, "tool_name", json_new_string("unknown"), each, err) < 0 ||
            move_member(given, "content", json_new_string(""), each, err) < 0 ||
            move_member(given, "success", json_new_boolean(true), each, err) < 0)
            return -1;
    }
    json_put(output, "tool_results", TAKE(complete));
    return 0;
}

/* Agents also put the complaint itself where the flag belongs. */
static int check_error(const struct json *answer, const struct secrets *secrets, struct error *err)
{
    const char *complaint = json_get_string(answer, "error");
    if (!complaint || !*complaint) {
        if (!json_is_true(json_get(answer, "error")))
            return 0;
        complaint = json_get_string(answer, "content");
    }
    AUTO_BUFFER struct buffer clean =
        secrets_redact(secrets, slice_of(complaint ? complaint : ""), false);
    struct slice shown = utf8_prefix(slice_of(buffer_text(&clean)), COMPLAINT_SHOWN_BYTES_MAX);
    return error_set(err, ERR_AGENT_ERROR, "the agent reports an error%s%.*s",
                     shown.size > 0 ? ": " : "", (int)shown.size, shown.data);
}

int agent_read_answer(const struct capture *stdout_capture, const struct secrets *secrets,
                      struct json **ret_output, struct error *err)
{
    if (stdout_capture->truncated)
        return error_set(err, ERR_OUTPUT_TOO_LARGE,
                         "stdout is longer than the limit of %zu bytes; make the agent print less",
                         stdout_capture->bytes.size);

    AUTO_JSON struct json *answer = NULL;
    AUTO_JSON struct json *output = json_new_object();
    if (find_answer(buffer_slice(&stdout_capture->bytes), &answer, err) < 0 ||
        check_error(answer, secrets, err) < 0 ||
        move_member(answer, "content", json_new_string(""), output, err) < 0 ||
        move_member(answer, "tool_results", json_new_array(), output, err) < 0 ||
        complete_tool_results(output, err) < 0)
        return -1;
    json_put_integer(output, "turns", 1);
    if (move_member(answer, "metadata", json_new_object(), output, err) < 0)
        return -1;
    *ret_output = secrets_redact_json(secrets, output);
    return 0;
}
