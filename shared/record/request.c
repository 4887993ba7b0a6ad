#include "shared/record/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/encoding.h"
#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/record/code.h"
#include "shared/record/files.h"
#include "shared/record/large.h"
#include "shared/record/mount.h"
#include "shared/record/secret_ref.h"
#include "shared/record/tool.h"
#include "shared/record/topics.h"

#define SECRETS_MAX 64
#define HAS_SURROGATE "holds half of a surrogate pair; cut text between characters"

const char *const request_kind_names[] = { "unit", "inline", "exec", "code", "tool", NULL };

static const struct shape argument = { .type = SHAPE_STRING, .rules = SHAPE_NO_NUL };
static const struct shape label = { .type = SHAPE_STRING, .size_max = LABEL_BYTES_MAX };

static const struct shape inline_members[] = {
    { "source", SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NOT_BLANK },
    { 0 },
};
static const struct shape exec_members[] = {
    { "argv", SHAPE_LIST, .items = &argument },
    { "shell", SHAPE_STRING, .rules = SHAPE_NAME },
    { "stdin", .type = SHAPE_STRING },
    { "cwd", SHAPE_STRING, .rules = SHAPE_NAME },
    { "env", SHAPE_MAP, .size_max = 1024, .items = &argument },
    { 0 },
};
static const struct shape live_members[] = {
    { "stdin", .type = SHAPE_BOOLEAN },
    { "terminal", .type = SHAPE_BOOLEAN },
    { "rows", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "24" },
    { "columns", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "80" },
    { 0 },
};
static const struct shape network_member[] = { { "network_access", .type = SHAPE_BOOLEAN }, { 0 } };

static const struct shape members[] = {
    { "schema", SHAPE_STRING, .choices = (const char *const[]){ REQUEST_SCHEMA, NULL } },
    { "unit", SHAPE_STRING, SHAPE_NAME, .size_max = 2 * REQUEST_ID_BYTES_MAX },
    { "inline", SHAPE_OBJECT, .members = inline_members },
    { "exec", SHAPE_OBJECT, .members = exec_members },
    { "code", SHAPE_OBJECT, .members = code_members },
    { "tool", SHAPE_OBJECT, .members = tool_members },
    { "input", .type = SHAPE_MAP },
    { "input_blob", .type = SHAPE_STRING },
    { "large_output", .type = SHAPE_BOOLEAN },
    { "run_id", SHAPE_STRING, SHAPE_NAME, .size_max = REQUEST_ID_BYTES_MAX },
    { "idempotency_key", SHAPE_STRING, SHAPE_NAME, .size_max = REQUEST_ID_BYTES_MAX },
    { "limits", SHAPE_OBJECT, .members = limits_members, .more_members = network_member },
    { "deadline", .type = SHAPE_STRING },
    { "not_before", .type = SHAPE_STRING },
    { "labels", SHAPE_MAP, .size_max = LABELS_MAX, .items = &label },
    { "files", SHAPE_LIST, .size_max = REQUEST_FILES_MAX, .items = &file_shape },
    { "collect", SHAPE_OBJECT, .members = collect_members },
    { "layout", .type = SHAPE_BOOLEAN },
    { "workspace", SHAPE_STRING, SHAPE_NAME, .size_max = REQUEST_ID_BYTES_MAX },
    { "keep_alive_seconds", .type = SHAPE_INTEGER },
    { "mounts", SHAPE_LIST, .size_max = MOUNTS_MAX, .items = &mount_shape },
    { "secrets", SHAPE_MAP, .size_max = SECRETS_MAX, .items = &shape_name },
    { "live", SHAPE_OBJECT, .members = live_members },
    { "dry_run", .type = SHAPE_BOOLEAN },
    { 0 },
};
static const struct shape request_shape = { .type = SHAPE_OBJECT, .members = members };

#define complain(problems, pointer, ...)                                                           \
    problems_add(problems, "", pointer, SHAPE_ERROR, __VA_ARGS__)

static void read_kind(struct request *request, struct problems *problems)
{
    size_t kinds = 0;
    for (enum request_kind kind = 0; kind < KIND_COUNT; kind++) {
        const struct json *body = json_get(request->document, request_kind_names[kind]);
        if (!body)
            continue;
        request->kind = kind;
        request->body = body;
        kinds++;
    }
    if (kinds != 1)
        complain(problems, "", "a request needs exactly one of unit, inline, exec, code and tool");
    else if (request->kind == KIND_UNIT)
        request->unit_id = request_split_unit(json_string(request->body), &request->unit_version);
}

static void check_variables(const struct json *document, const char *pointer,
                            struct problems *problems)
{
    JSON_FOR_EACH(variable, json_at(document, pointer)) {
        const char *name = json_key(variable);
        if (!text_is_variable_name(name))
            complain(problems, pointer, "\"%.60s\" cannot be a variable's name", name);
    }
}

static void check_exec(const struct json *exec, struct problems *problems)
{
    const char *program = json_string(json_at(exec, "/argv/0"));
    if (!json_get(exec, "argv") == !json_get(exec, "shell"))
        complain(problems, "/exec", "needs exactly one of argv and shell");
    else if (json_get(exec, "argv") && (!program || !*program))
        complain(problems, "/exec/argv", "must start with a program, such as [\"ls\", \"-l\"]");
}

static void check_body(const struct request *request, struct problems *problems)
{
    AUTO_JSON struct json *blocks = NULL;
    struct error err;
    if (request->kind == KIND_EXEC)
        check_exec(request->body, problems);
    else if (request->kind == KIND_TOOL)
        tool_review(json_get(request->document, "tool"), problems);
    else if (request->kind == KIND_CODE && code_blocks(request->body, &blocks, &err) < 0)
        complain(problems, "/code", "%s", err.message);
    check_variables(request->document, "/exec/env", problems);
}

static void check_files(const struct json *document, struct problems *problems)
{
    struct error err;
    size_t index = 0;
    size_t mounted = 0;
    JSON_FOR_EACH(file, json_get(document, "files")) {
        DONE(file_spec_done) struct file_spec spec = { 0 };
        AUTO_FREE char *pointer = string_format("/files/%zu", index++);
        if (file_spec_read(file, &spec, &err) < 0)
            complain(problems, pointer, "%s", err.message);
        mounted += file_spec_is_mounted(&spec);
    }
    if (mounted > MOUNTED_FILES_MAX)
        complain(problems, "/files",
                 "at most %d may be read-only or come from the host; stage whole folders",
                 MOUNTED_FILES_MAX);

    DONE(collect_spec_done) struct collect_spec collect = { 0 };
    if (json_get(document, "collect") &&
        collect_spec_read(json_get(document, "collect"), &collect, &err) < 0)
        complain(problems, "/collect", "%s", err.message);
}

static void check_access(const struct json *document, struct problems *problems)
{
    struct error err;
    AUTO_STRINGS struct strings targets = { 0 };
    JSON_FOR_EACH(mount, json_get(document, "mounts"))
        if (mount_check(mount, &targets, &err) < 0)
            complain(problems, "/mounts", "%s", err.message);
    check_variables(document, "/secrets", problems);
    JSON_FOR_EACH(ref, json_get(document, "secrets"))
        if (secret_check_ref(json_string(ref), &err) < 0)
            complain(problems, "/secrets", "%s", err.message);
}

static void read_liveness(struct request *request, struct problems *problems)
{
    const struct json *live = json_get(request->document, "live");
    bool has_terminal = json_is_true(json_get(live, "terminal"));
    request->live = (struct liveness){
        .is_wanted = live != NULL,
        .has_stdin = has_terminal || json_is_true(json_get(live, "stdin")),
        .rows = has_terminal ? json_integer(json_get(live, "rows"), INT64_MAX) : 0,
        .columns = has_terminal ? json_integer(json_get(live, "columns"), INT64_MAX) : 0,
    };
    if (request->live.has_stdin && request->kind != KIND_EXEC)
        complain(problems, "/live", "only `exec` can have stdin or a terminal");
    if (request->live.rows > REQUEST_WINDOW_MAX || request->live.columns > REQUEST_WINDOW_MAX)
        complain(problems, "/live", "a terminal has at most %d rows and columns",
                 REQUEST_WINDOW_MAX);
}

static void read_keep_alive(struct request *request, struct problems *problems)
{
    const struct json *given = json_get(request->document, "keep_alive_seconds");
    double seconds = json_double(given, 0);
    if (given && !json_get(request->document, "workspace"))
        complain(problems, "/keep_alive_seconds",
                 "keeps the sandbox of a workspace, so name a `workspace` too");
    if (seconds < 0)
        complain(problems, "/keep_alive_seconds", "must be 0 or more");
    request->keep_alive_ms =
        (int64_t)fmin(fmax(seconds, 0), KEEP_ALIVE_SECONDS_MAX) * MS_PER_SECOND;
    request->ends_sandbox = given && seconds == 0;
}

static void read_reach(struct request *request)
{
    enum tool tool = request->kind == KIND_TOOL ? tool_of(request->body) : TOOL_SHELL;
    request->runs_program = tool == TOOL_SHELL || tool == TOOL_RUN_PYTHON;
    request->only_reads =
        !request->has_files && (tool == TOOL_READ_FILE || tool == TOOL_LIST_FILES);
}

static void read_input_blob(struct request *request, struct problems *problems)
{
    const char *blob = json_get_string(request->document, "input_blob");
    if (blob && !digest_parse(blob, &request->input_blob))
        complain(problems, "/input_blob", "must be a SHA-256, in 64 lowercase hex digits");
    if (blob && json_first(json_get(request->document, "input")))
        complain(problems, "/input_blob", "stands for `input`, so give only one of them");
}

static void read_time(const struct json *document, const char *pointer, int64_t *ret_unix_ms,
                      struct problems *problems)
{
    const char *text = json_string(json_at(document, pointer));
    int64_t unix_ms;
    bool has_zone = false;
    if (text && clock_parse(text, &unix_ms, &has_zone) && has_zone)
        *ret_unix_ms = unix_ms;
    else if (text)
        complain(problems, pointer,
                 "must be a time with its zone, such as 2030-01-31T12:00:00Z, not \"%.60s\"", text);
}

static void read_times(struct request *request, struct problems *problems)
{
    read_time(request->document, "/deadline", &request->deadline_ms, problems);
    read_time(request->document, "/not_before", &request->not_before_ms, problems);
    if (request->not_before_ms != 0 && request->deadline_ms <= request->not_before_ms)
        complain(problems, "/deadline", "must be after `not_before`, or the run could never start");
}

/* Data may have a lone surrogate. The other members become names, paths, commands or files. */
static void check_surrogates(const struct json *document, struct problems *problems)
{
    static const char *const data[] = { "input", "idempotency_key", "labels", NULL };
    JSON_FOR_EACH(member, document) {
        if (text_choice(json_key(member), data) >= 0 || !json_has_surrogate(member))
            continue;
        AUTO_BUFFER struct buffer pointer = { 0 };
        json_pointer_add(&pointer, json_key(member));
        complain(problems, buffer_text(&pointer), HAS_SURROGATE);
    }
}

static void check_label_names(const struct json *labels, struct problems *problems)
{
    JSON_FOR_EACH(each, json_type(labels) == JSON_OBJECT ? labels : NULL) {
        if (strlen(json_key(each)) > LABEL_BYTES_MAX)
            complain(problems, "/labels", "a name has more than %d bytes", LABEL_BYTES_MAX);
        else if (json_text_has_surrogate(json_key(each)))
            complain(problems, "/labels", "a name " HAS_SURROGATE);
    }
}

static bool is_sound(const struct problems *problems, const char *pointer)
{
    for (size_t i = 0; i < problems->count; i++) {
        const char *rest = text_after(problems->items[i].pointer, pointer);
        if (rest && (*rest == '\0' || *rest == '/'))
            return false;
    }
    return problems->omitted == 0;
}

int request_adopt(struct json *document, struct request *request, struct error *err)
{
    *request = (struct request){ .document = document, .deadline_ms = INT64_MAX };
    if (json_type(document) != JSON_OBJECT)
        return error_set(err, ERR_INVALID_REQUEST,
                         "a request is a JSON object such as {\"unit\": \"NAME\"}, not %s",
                         json_type_name(json_type(document)));

    if (json_type(json_get(document, "live")) == JSON_BOOLEAN)
        json_put(document, "live",
                 json_is_true(json_get(document, "live")) ? json_new_object() : NULL);
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (shape_apply(&request_shape, document, "", "", &problems)) {
        read_kind(request, &problems);
        read_times(request, &problems);
        read_liveness(request, &problems);
        read_keep_alive(request, &problems);
        read_input_blob(request, &problems);
        check_body(request, &problems);
        check_files(document, &problems);
        check_access(document, &problems);
    }
    check_surrogates(document, &problems);
    check_label_names(json_get(document, "labels"), &problems);

    if (is_sound(&problems, "/run_id"))
        request->run_id = json_get_string(document, "run_id");
    if (is_sound(&problems, "/labels"))
        request->labels = json_get(document, "labels");
    if (problems_to_error(&problems, ERR_INVALID_REQUEST, err) < 0)
        return -1;

    request->input = json_get(document, "input");
    if (!request->input)
        request->input = json_add(document, "input", json_new_object());
    request->idempotency_key = json_get_string(document, "idempotency_key");
    request->workspace = string_copy(json_get_string(document, "workspace"));
    request->allows_large_output = json_is_true(json_get(document, "large_output"));
    request->is_dry = json_is_true(json_get(document, "dry_run"));
    request->has_files = json_get(document, "files") || json_get(document, "collect");
    request->names_blobs =
        *request->input_blob.text || files_name_blobs(json_get(document, "files"));
    request->moves_files = request->workspace || *request->input_blob.text ||
                           request->allows_large_output || request->has_files;
    read_reach(request);
    request->limits = limits_read(json_get(document, "limits"));
    const struct json *network = json_at(document, "/limits/network_access");
    request->asks_for_network = json_is_true(network);
    request->refuses_network = network && !json_is_true(network);
    return 0;
}

static int adopt_event(struct json *envelope, struct request *request, struct error *err)
{
    struct json *data = NULL;
    int status = context_unwrap(envelope, &data, err) < 0 ? -1 : request_adopt(data, request, err);
    context_read_envelope(envelope, &request->context);
    json_free(envelope);
    return status;
}

int request_decode(struct slice bytes, struct request *request, struct error *err)
{
    *request = (struct request){ 0 };
    if (bytes.size > RECORD_BYTES_MAX)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the request has %zu bytes and the limit is %zu; send less input",
                         bytes.size, RECORD_BYTES_MAX);
    bytes = utf8_skip_mark(bytes);
    if (text_trim(bytes).size == 0)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the request is empty; send a JSON object such as {\"unit\": \"NAME\"}");

    struct json *document = NULL;
    if (json_parse_data(bytes, &document, err) < 0)
        return error_wrap(err, ERR_INVALID_REQUEST, "the request is not valid JSON");
    return (context_is_envelope(document) ? adopt_event : request_adopt)(document, request, err);
}

void request_offer_large_output(struct request *request)
{
    bool can_use_it = request->kind == KIND_UNIT || request->kind == KIND_INLINE ||
                      (request->kind == KIND_EXEC && request->moves_files);
    if (can_use_it && !json_is_set(json_get(request->document, "large_output")))
        request->allows_large_output = request->moves_files = true;
}

void request_withdraw_large_output(struct request *request)
{
    if (json_is_set(json_get(request->document, "large_output")))
        return;
    request->allows_large_output = false;
    request->moves_files = request->workspace || *request->input_blob.text || request->has_files;
}

int request_take_input(struct request *request, struct buffer *text, struct error *err)
{
    struct json *input = NULL;
    if (text_decode(text, err) < 0 || large_value_parse(buffer_slice(text), &input, err) < 0)
        return error_wrap(err, ERR_INPUT_INVALID, "the `input_blob`");
    request->input = json_put(request->document, "input", input);
    if (json_type(input) != JSON_OBJECT)
        return error_set(err, ERR_INPUT_INVALID, "the `input_blob` must be an object, not %s",
                         json_type_name(json_type(input)));
    return 0;
}

void request_done(struct request *request)
{
    json_free(request->document);
    free(request->unit_id);
    free(request->workspace);
    context_done(&request->context);
    *request = (struct request){ 0 };
}

void request_shed(struct request *request)
{
    if (request->document == request->labels)
        return;
    struct json *labels = json_copy(request->labels);
    json_free(request->document);
    request->labels = request->document = labels;
    request->body = request->input = NULL;
    request->run_id = request->idempotency_key = NULL;
}

char *request_split_unit(const char *reference, int64_t *ret_version)
{
    const char *at = strrchr(reference, '@');
    if (at && text_to_integer(at + 1, ret_version) && *ret_version > 0)
        return memory_copy(reference, (size_t)(at - reference));
    *ret_version = 0;
    return string_copy(reference);
}
