#include "producer/repository/smoke.h"

#include <stdlib.h>
#include <unistd.h>

#include "producer/repository/child.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/topics.h"

#define WORKER_PROGRAM "runfleet-worker"

static char *find_worker(void)
{
    AUTO_FREE char *ourselves = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *folder = path_parent(ourselves ? ourselves : ".");
    AUTO_FREE char *beside = path_join(folder, WORKER_PROGRAM);
    return access(beside, X_OK) == 0 ? TAKE(beside) : string_copy(WORKER_PROGRAM);
}

static int write_request(const struct settings *settings, const char *unit_id, struct buffer *line,
                         struct error *err)
{
    const char *text = settings_text(settings, SETTING_INPUT);
    struct json *input = NULL;
    if (json_parse_data(slice_of(text ? text : "{}"), &input, err) < 0)
        return error_wrap(err, ERR_USAGE, "--input");
    AUTO_JSON struct json *request = json_new_object();
    json_put_string(request, "unit", unit_id);
    json_add(request, "input", input);
    json_write(line, request, JSON_COMPACT);
    return 0;
}

static int ask_worker(const struct settings *settings, const char *folder, struct slice request,
                      struct json **ret_result, struct error *err)
{
    static const enum setting_id passed[] = { SETTING_STRICTNESS, SETTING_PYTHON, SETTING_CEILING,
                                              SETTING_ALLOW_NETWORK };
    AUTO_STRINGS struct strings argv = { 0 };
    AUTO_STRINGS struct strings environment = { 0 };
    strings_add_owned(&argv, find_worker());
    strings_add(&argv, "once");
    strings_add_owned(&argv, string_format("--units=%s", folder));
    for (size_t i = 0; i < ARRAY_LENGTH(passed); i++)
        if (settings->given[passed[i]])
            settings_add_flags(settings, passed[i], &argv);
    child_inherit(&environment, "PATH RUNFLEET_STATE_DIR RUNFLEET_USER RUNFLEET_FIRST_UID");

    AUTO_BUFFER struct buffer output = { 0 };
    const struct child child = { &argv, &environment, request, 2 * RECORD_BYTES_MAX };
    if (child_run(&child, &output, err) < 0)
        return -1;
    return json_parse_record(buffer_slice(&output), ret_result, err);
}

int smoke_run(const struct settings *settings, const char *folder, const char *unit_id,
              const struct repository_config *config, struct problems *problems, struct error *err)
{
    AUTO_BUFFER struct buffer request = { 0 };
    AUTO_JSON struct json *result = NULL;
    if (write_request(settings, unit_id, &request, err) < 0)
        return -1;
    if (ask_worker(settings, folder, buffer_slice(&request), &result, err) < 0)
        return error_wrap(err, ERR_SYSTEM, "the smoke run");
    int64_t exit_code = json_integer(json_get(result, "exit_code"), -1);
    if (exit_code < 0)
        return error_set(err, ERR_SYSTEM, "the smoke run ended in %s: %s",
                         json_get_string(result, "reason"), json_get_string(result, "message"));

    struct slice output = slice_of(json_get_string(result, "stdout"));
    if (repository_check_smoke(config, (int)exit_code, output, problems) == 0) {
        if (exit_code == 0 && json_get_string(result, "reason"))
            log_warning("the smoke run passed, but a request like it would fail: %s",
                        json_get_string(result, "message"));
        return 0;
    }
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, json_get_string(result, "stderr"), '\n');
    for (size_t i = lines.count > 20 ? lines.count - 20 : 0; i < lines.count; i++)
        log_info("the smoke run: %s", lines.items[i]);
    if (!settings->given[SETTING_INPUT])
        log_info("the smoke run's input was {}; --input gives it another");
    return 0;
}
