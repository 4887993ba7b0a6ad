#include "producer/options/request_flags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "producer/options/duration.h"
#include "shared/base/clock.h"
#include "shared/base/encoding.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/record/delayed.h"
#include "shared/record/files.h"
#include "shared/record/large.h"
#include "shared/record/topics.h"

static struct json *member(struct json *parent, const char *key, enum json_type type)
{
    if (!json_is_set(json_get(parent, key)))
        json_put(parent, key, type == JSON_ARRAY ? json_new_array() : json_new_object());
    return json_type(json_get(parent, key)) == type ? json_get(parent, key) : NULL;
}

struct json *object_under(struct json *parent, const char *key)
{
    return member(parent, key, JSON_OBJECT);
}

int request_check_texts(const struct strings *texts, struct error *err)
{
    for (size_t i = 0; i < texts->count; i++)
        if (request_check_text(texts->items[i], err) < 0)
            return -1;
    return 0;
}

/* JSON would replace bytes that are not UTF-8, and so two idempotency keys or workspaces could
 * become one. */
static int check_flags(const struct settings *settings, struct error *err)
{
    static const enum setting_id ids[] = {
        SETTING_IDEMPOTENCY_KEY, SETTING_RUN_ID,  SETTING_BATCH, SETTING_WORKSPACE,
        SETTING_LABEL,           SETTING_COLLECT, SETTING_CWD,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++)
        if (request_check_texts(settings_list(settings, ids[i]), err) < 0)
            return error_wrap(err, ERR_USAGE, "--%s", setting_table[ids[i]].name);
    return 0;
}

static int add_labels(const struct strings *given, struct json *request, struct error *err)
{
    for (size_t i = 0; i < given->count && object_under(request, "labels"); i++) {
        const char *value;
        AUTO_FREE char *name = text_split_pair(given->items[i], &value);
        if (!value || !*name)
            return error_set(err, ERR_USAGE, "--label must be NAME=VALUE, not \"%s\"",
                             given->items[i]);
        json_put_string(json_get(request, "labels"), name, value);
    }
    return 0;
}

static int add_limits(const struct settings *settings, struct json *request, struct error *err)
{
    const struct strings *given = settings_list(settings, SETTING_LIMIT);
    for (size_t i = 0; i < given->count && object_under(request, "limits"); i++) {
        const char *value;
        AUTO_FREE char *name = text_split_pair(given->items[i], &value);
        struct json *amount = NULL;
        if (!value || json_parse(slice_of(value), &amount, err) < 0)
            return error_set(err, ERR_USAGE, "--limit must be such as memory_mb=2048, not \"%s\"",
                             given->items[i]);
        json_put(json_get(request, "limits"), name, amount);
    }
    const char *seconds = settings_text(settings, SETTING_TIMEOUT);
    if (seconds && !json_is_number_text(seconds))
        return error_set(err, ERR_USAGE, "--timeout must be a number of seconds, not \"%s\"",
                         seconds);
    if (seconds && object_under(request, "limits"))
        json_put(json_get(request, "limits"), "timeout_seconds", json_new_number(seconds));
    return 0;
}

static int read_delay(const char *text, int64_t *ret_unix_ms, struct error *err)
{
    double delay_ms;
    if (!duration_parse(text, &delay_ms))
        return error_set(err, ERR_USAGE,
                         "--delay must be such as 90s, 15m, 2h or 7d, not \"%.60s\"", text);
    if (delay_ms > (double)(DELAY_DAYS_MAX * MS_PER_DAY))
        return error_set(err, ERR_USAGE, "--delay is at most %dd, not %.60s", DELAY_DAYS_MAX, text);
    *ret_unix_ms = clock_unix_ms() + (int64_t)delay_ms;
    return 0;
}

static int read_time(const char *text, int64_t *ret_unix_ms, struct error *err)
{
    bool has_zone = false;
    if (clock_parse(text, ret_unix_ms, &has_zone) && has_zone)
        return 0;
    return error_set(err, ERR_USAGE,
                     "--at must be a time with its zone, such as 2030-01-31T12:00Z or "
                     "2030-01-31T12:00+01:00, not \"%.60s\"",
                     text);
}

/* All requests of a batch get the same time. */
static int add_not_before(struct request_flags *flags, struct json *request, struct error *err)
{
    const char *at = settings_text(flags->settings, SETTING_AT);
    const char *delay = settings_text(flags->settings, SETTING_DELAY);
    if (!at && !delay)
        return 0;
    if (at && delay)
        return error_set(err, ERR_USAGE, "give either --at or --delay");
    if (flags->not_before_ms == 0 && (at ? read_time(at, &flags->not_before_ms, err)
                                         : read_delay(delay, &flags->not_before_ms, err)) < 0)
        return -1;
    json_put_string(request, "not_before", clock_format(flags->not_before_ms).text);
    return 0;
}

static int add_keep_alive(const char *text, struct json *request, struct error *err)
{
    double ms;
    if (!text)
        return 0;
    if (!duration_parse(text, &ms))
        return error_set(err, ERR_USAGE,
                         "--keep-alive must be such as 600, 10m or 1h, not \"%.60s\"", text);
    if (!json_is_set(json_get(request, "workspace")))
        return error_set(err, ERR_USAGE,
                         "--keep-alive keeps the sandbox of a workspace; give --workspace too");
    json_put_integer(request, "keep_alive_seconds",
                     (int64_t)fmin(ceil(ms / MS_PER_SECOND), KEEP_ALIVE_SECONDS_MAX));
    return 0;
}

/* Whoever names files wants all of them, whole. */
static void add_collect(const struct strings *globs, struct json *request)
{
    if (globs->count == 0)
        return;
    struct json *collect = json_put(request, "collect", json_new_object());
    json_put(collect, "globs", json_new_strings(globs));
    json_put_integer(collect, "max_files", COLLECT_FILES_MAX);
    json_put_integer(collect, "max_file_bytes", COLLECT_BYTES_MAX);
}

/* A colon may also be part of the local name. */
static int put(const struct request_flags *flags, const char *given, bool is_for_unit,
               struct json *files, struct error *err)
{
    const char *colon = access(given, F_OK) == 0 ? NULL : strrchr(given, ':');
    AUTO_FREE char *name = memory_copy(given, colon ? (size_t)(colon - given) : strlen(given));
    const char *usual = is_for_unit ? INPUTS_FOLDER "/" : NULL;
    AUTO_CLOSE int fd = local_file_open(name, SPOOLED_BYTES_MAX, err);
    const struct upload upload = upload_from_flags(flags->settings, fd, name);
    if (fd < 0 ||
        upload_into(flags->blobs, &upload, colon && colon[1] ? colon + 1 : usual, files, err) < 0)
        return error_wrap(err, err->code, "--put");
    return 0;
}

static int add_files(struct request_flags *flags, struct json *request, struct error *err)
{
    const struct strings *given = settings_list(flags->settings, SETTING_PUT);
    struct json *files = given->count > 0 ? member(request, "files", JSON_ARRAY) : NULL;
    bool is_for_unit = json_is_set(json_get(request, "unit"));
    if (files && !flags->files[is_for_unit]) {
        flags->files[is_for_unit] = json_new_array();
        for (size_t i = 0; i < given->count; i++)
            if (put(flags, given->items[i], is_for_unit, flags->files[is_for_unit], err) < 0)
                return -1;
    }
    JSON_FOR_EACH(file, files ? flags->files[is_for_unit] : NULL)
        json_append(files, json_copy(file));
    return 0;
}

int request_flags_apply(struct request_flags *flags, struct json *request, struct error *err)
{
    static const struct {
        enum setting_id id;
        const char *key;
    } texts[] = {
        { SETTING_IDEMPOTENCY_KEY, "idempotency_key" },
        { SETTING_RUN_ID, "run_id" },
        { SETTING_WORKSPACE, "workspace" },
    };
    const struct settings *settings = flags->settings;
    if (check_flags(settings, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        if (settings_text(settings, texts[i].id))
            json_put_string(request, texts[i].key, settings_text(settings, texts[i].id));
    if (settings_switch(settings, SETTING_LIVE) &&
        json_type(json_get(request, "live")) != JSON_OBJECT)
        json_put_boolean(request, "live", true);
    if (settings_switch(settings, SETTING_LAYOUT))
        json_put_boolean(request, "layout", true);
    add_collect(settings_list(settings, SETTING_COLLECT), request);
    if (add_labels(settings_list(settings, SETTING_LABEL), request, err) < 0 ||
        add_limits(settings, request, err) < 0 || add_not_before(flags, request, err) < 0 ||
        add_keep_alive(settings_text(settings, SETTING_KEEP_ALIVE), request, err) < 0)
        return -1;
    return add_files(flags, request, err);
}

void request_flags_done(struct request_flags *flags)
{
    for (size_t i = 0; i < ARRAY_LENGTH(flags->files); i++)
        json_free(TAKE(flags->files[i]));
}

static int parse_input(struct slice text, struct json *request, struct error *err)
{
    struct json *input = NULL;
    if (json_parse_data(text, &input, err) < 0)
        return error_wrap(err, ERR_USAGE, "--input must be JSON, such as '{\"name\": \"Ada\"}'");
    json_put(request, "input", input);
    return 0;
}

/* A file that no record could hold is not even parsed here, so that it takes no memory. */
int request_flags_set_input(const struct request_flags *flags, struct json *request,
                            struct error *err)
{
    const char *given = settings_text(flags->settings, SETTING_INPUT);
    if (!given || *given != '@')
        return given ? parse_input(slice_of(given), request, err) : 0;
    const char *name = given + 1;
    AUTO_CLOSE int fd = local_file_open(name, LARGE_VALUE_BYTES_MAX, err);
    if (fd < 0)
        return error_wrap(err, err->code, "--input");
    if (upload_is_folder(fd) || upload_size(fd) > (int64_t)LARGE_VALUE_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--input takes a file of at most %zu MB; use --put for %s",
                         LARGE_VALUE_BYTES_MAX / MIB, name);
    if (upload_size(fd) > (int64_t)RECORD_BYTES_MAX) {
        struct blob_store_item item;
        if (upload_file(flags->blobs, fd, name, &item, err) < 0)
            return -1;
        json_put_string(request, "input_blob", item.digest.text);
        return 0;
    }
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd_read_all(fd, RECORD_BYTES_MAX, &text) < 0)
        return error_errno(err, ERR_USAGE, "read the --input %s", name);
    if (text_decode(&text, err) < 0)
        return error_wrap(err, ERR_USAGE, "the --input %s", name);
    return parse_input(buffer_slice(&text), request, err);
}

int request_flags_set_cwd_and_env(const struct settings *settings, struct json *exec,
                                  struct error *err)
{
    if (settings_text(settings, SETTING_CWD))
        json_put_string(exec, "cwd", settings_text(settings, SETTING_CWD));
    const struct strings *variables = settings_list(settings, SETTING_ENV);
    for (size_t i = 0; i < variables->count; i++) {
        const char *value;
        AUTO_FREE char *name = text_split_pair(variables->items[i], &value);
        if (!value && !(value = getenv(name)))
            return error_set(err, ERR_USAGE, "--env %s is not set here; write NAME=VALUE", name);
        /* The value may be a secret, so it is not quoted. */
        if (!utf8_is_valid(slice_of(name)) || !utf8_is_valid(slice_of(value)))
            return error_set(err, ERR_USAGE, "--env %.200s " REQUEST_NOT_TEXT, name);
        json_put_string(object_under(exec, "env"), name, value);
    }
    return 0;
}
