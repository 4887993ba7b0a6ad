/* `runfleet submit`: sends a batch of requests, and may wait for their results. */
#include <stdio.h>

#include "producer/client/audit/filter.h"
#include "producer/client/files/collected.h"
#include "producer/client/files/whole_result.h"
#include "producer/client/runs/feed.h"
#include "producer/commands/commands.h"
#include "producer/live/terminal.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/request_file.h"
#include "producer/options/sender_flags.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/settings/output_table.h"

#define POLL_MS 100

static const struct column result_columns[] = {
    { "RUN ID", "/run_id", 38 },
    { "STATUS", "/status", 9 },
    { "REASON", "/reason", 16 },
    { "OUTPUT", "/message /output /output_blob /stdout_blob /stdout", 0 },
    { 0 },
};

static const struct column verdict_columns[] = {
    { "REQUEST", "/request", 7 }, { "LINE", "/line", 6 },       { "ADMITTED", "/admitted", 8 },
    { "REASON", "/reason", 22 },  { "MESSAGE", "/message", 0 }, { 0 },
};

static const struct column element_verdict_columns[] = {
    { "REQUEST", "/request", 7 },
    { "LINE", "/line", 6 },
    { "ELEMENT", "/element", 7 },
    { "ADMITTED", "/admitted", 8 },
    { "REASON", "/reason", 22 },
    { "MESSAGE", "/message", 0 },
    { 0 },
};

struct submission {
    const struct settings *settings;
    struct fleet fleet;
    struct route route;
    struct blob_client blobs;
    struct batch batch;
    struct resume_file resume; /* Of a --file. */
    struct sender sender;
    struct table table;
    bool has_failures;
};

static void submission_done(struct submission *submission)
{
    sender_done(&submission->sender);
    batch_done(&submission->batch);
    resume_file_done(&submission->resume);
    blob_client_done(&submission->blobs);
    route_done(&submission->route);
}

static void print_text(struct slice text, void *context)
{
    (void)context;
    fwrite(text.data, 1, text.size, stdout);
}

/* Whatever cannot be fetched, the result itself is still printed. */
static void print_result(struct submission *submission, struct json *result, bool with_files)
{
    bool fetches = submission->batch.fetches && whole_result_is_needed(result, with_files);
    if (submission->table.is_terminal || fetches)
        progress_clear(&submission->sender.progress);
    if (fetches && !submission->table.is_terminal) {
        struct error err;
        if (whole_result_write(&submission->blobs, result, with_files, print_text, NULL, &err) == 0)
            return;
        log_error("%s", err.message);
        submission->has_failures = true;
    }
    table_print(&submission->table, result);
    if (fetches && submission->table.is_terminal)
        log_info("what is too large for a terminal is in a blob; see `runfleet blob get`");
}

static void take_result(struct submission *submission, struct json *result,
                        const struct batch_item *item)
{
    const char *folder = settings_text(submission->settings, SETTING_OUTPUT_DIR);
    submission->has_failures |= !text_equal(json_get_string(result, "status"), "succeeded");
    if (folder) {
        progress_clear(&submission->sender.progress);
        bool is_only = submission->batch.count == 1 && !record_parent_id(result);
        const char *inner = is_only ? "." : json_get_string(result, "run_id");
        const struct destination to = destination_folder(folder);
        submission->has_failures |= !collected_save(&submission->blobs, result, &to, inner);
    }
    print_result(submission, result, item->wants_files_inline && !folder);
    fflush(stdout);
}

static void take_verdict(struct submission *submission, const struct json *result,
                         const struct batch_item *item)
{
    bool is_admitted = text_equal(json_get_string(result, "reason"), error_name(ERR_DRY_RUN));
    AUTO_JSON struct json *row = json_new_object();
    json_put_integer(row, "request", item - submission->batch.items + 1);
    if (item->line > 0)
        json_put_integer(row, "line", (int64_t)item->line);
    if (record_parent_id(result))
        json_put_integer(row, "element", record_element(result));
    json_put_boolean(row, "admitted", is_admitted);
    json_put_string(row, "reason", is_admitted ? NULL : json_get_string(result, "reason"));
    json_put_string(row, "message", is_admitted ? NULL : json_get_string(result, "message"));
    json_put_copies(row, result, "unit", "tenant", NULL);
    submission->has_failures |= !is_admitted;
    progress_clear(&submission->sender.progress);
    table_print(&submission->table, row);
}

static int await_all(struct submission *submission, struct error *err)
{
    struct sender *sender = &submission->sender;
    size_t total = submission->batch.count;
    while (sender->awaited.count > 0) {
        AUTO_JSON struct json *result = NULL;
        const struct batch_item *item = NULL;
        if (terminal_take_signal())
            return error_set(err, ERR_CANCELLED,
                             "interrupted with every request sent, and %zu of %zu results still to "
                             "come; the runs go on",
                             sender->awaited.count, total);
        if (sender_receive(sender, POLL_MS, &result, &item, err) < 0)
            return -1;
        if (result && submission->batch.is_dry)
            take_verdict(submission, result, item);
        else if (result)
            take_result(submission, result, item);
        progress_report(&sender->progress, "finished", total - sender->awaited.count, total);
    }
    return submission->has_failures ? EXIT_FAILED : EXIT_OK;
}

static void expect_live_runs(const struct submission *submission)
{
    AUTO_STRINGS struct strings run_ids = { 0 };
    for (size_t i = 0; i < submission->batch.count; i++)
        if (submission->batch.items[i].is_live)
            strings_add(&run_ids, submission->batch.items[i].run_id);
    feed_expect_all(&submission->blobs, &run_ids);
}

static int open_sender(struct submission *submission, bool waits, struct error *err)
{
    const struct batch *batch = &submission->batch;
    struct sender_options options = sender_from_flags(submission->settings, waits);
    options.reports_progress = true;
    options.is_interrupted = terminal_take_signal;
    if (batch->binding)
        options.more_to_check = ", and that `runfleet top` does not show it as held";
    for (size_t i = 0; batch->binding && i < batch->count; i++)
        options.has_dry_input |= batch->items[i].is_dry;
    return sender_open(&submission->fleet, &submission->route, &options, &submission->sender, err);
}

static int send_all(struct submission *submission, bool waits, struct error *err)
{
    struct sender *sender = &submission->sender;
    struct resume_file *resume = &submission->resume;
    if (resume->is_resumed)
        log_info("an earlier submit of these requests did not finish, so they keep the batch name "
                 "%s, and repeat no side effect; another --batch runs them anew",
                 resume->batch);
    expect_live_runs(submission);
    terminal_catch_signals();
    resume_file_keep(resume);
    int status = sender_send(sender, &submission->batch, err);
    if (status == 0 && waits)
        return await_all(submission, err);
    print_sent_requests(submission->settings, sender);
    if (status < 0)
        error_append(err, ". Of %zu requests, the %zu that are listed were sent%s",
                     submission->batch.count, sender->acknowledged,
                     err->code == ERR_CANCELLED && sender->under_way == 0
                         ? ""
                         : ", and others may have been");
    return status;
}

/* A request that is sent again gets one more result, so that is advised only where it is needed. */
static void advise(const struct submission *submission, struct error *err)
{
    const struct batch *batch = &submission->batch;
    const char *name = submission->resume.batch;
    size_t sent = submission->sender.acknowledged;
    if (!name && sent > 0) {
        log_info("the request is sent, so do not send it again");
        refer_to_status(submission->settings, &submission->sender, err);
    } else {
        log_info("to go on and repeat no side effect, run this again with --%s %s",
                 name ? "batch" : "run-id", name ? name : batch->items[0].run_id);
    }
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    bool is_dry = settings_switch(settings, SETTING_DRY_RUN);
    bool waits = is_dry || settings_switch(settings, SETTING_WAIT);
    if (!waits && settings->given[SETTING_OUTPUT_DIR])
        return error_set(err, ERR_USAGE, "--output-dir needs --wait");

    DONE(submission_done)
    struct submission submission = {
        .settings = settings,
        .fleet = fleet_from_flags(settings),
        .batch.is_dry = is_dry,
        .table = table_new(settings, is_dry ? verdict_columns : result_columns),
    };
    if (route_find(settings, ROUTE_TO_SEND, &submission.route, err) < 0)
        return -1;
    submission.blobs = blob_client_new(&submission.fleet, submission.route.tenant);
    submission.batch.binding = route_binding(&submission.route) ? submission.route.policy : NULL;
    if (is_dry && submission.batch.binding &&
        binding_has_for_each(route_binding(&submission.route)))
        submission.table = table_new(settings, element_verdict_columns);
    DONE(request_flags_done) struct request_flags flags = { settings, .blobs = &submission.blobs };
    const char *unit = operands->count > 0 ? operands->items[0] : NULL;
    submission.batch.insists = settings->given[SETTING_LARGE_OUTPUT];
    submission.batch.fetches = waits && !is_dry &&
                               settings_switch(settings, SETTING_LARGE_OUTPUT) &&
                               blob_client_answers(&submission.blobs);
    if (requests_from_flags(&submission.batch, &flags, unit, &submission.resume, err) < 0)
        return -1;
    if (open_sender(&submission, waits, err) < 0)
        return -1;

    int status = send_all(&submission, waits, err);
    if (status >= 0 && output_finish(err) < 0)
        status = -1;
    if (status >= 0)
        resume_file_forget(&submission.resume);
    else if (!is_dry)
        advise(&submission, err);
    return status;
}

const struct command submit_command = {
    "submit",
    "[UNIT]",
    .operands_most = 1,
    .summary = "Send a request for UNIT, or the requests of a --file.",
    .settings = SETTINGS(SETTING_INPUT, SETTING_REQUEST_FILE, SETTING_BATCH, SETTING_DRY_RUN,
                         SETTING_WAIT, SETTING_RECORD_KEY, SETTING_RUN_ID, SETTING_IDEMPOTENCY_KEY,
                         REQUEST_SETTINGS, SETTING_WORKSPACE, SETTING_KEEP_ALIVE,
                         REQUEST_FILE_SETTINGS, SETTING_LIVE, SETTING_AT, SETTING_DELAY,
                         SETTING_LARGE_OUTPUT, SENDER_SETTINGS, BLOB_SETTINGS, SETTING_JSON),
    .run = run,
};
