/* `runfleet submit`: sends a batch of requests, and may wait for their results. */
#include <stdio.h>

#include "producer/client/files/collected.h"
#include "producer/client/files/whole_result.h"
#include "producer/client/runs/feed.h"
#include "producer/client/runs/sender.h"
#include "producer/commands/commands.h"
#include "producer/live/terminal.h"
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

struct submission {
    struct route route;
    struct blob_client blobs;
    struct batch batch;
    struct sender sender;
    struct table table;
    bool has_failures;
};

static void submission_done(struct submission *submission)
{
    sender_done(&submission->sender);
    batch_done(&submission->batch);
    blob_client_done(&submission->blobs);
    route_done(&submission->route);
}

/* Whatever cannot be fetched, the result itself is still printed. */
static void print_result(struct submission *submission, struct json *result, bool with_files)
{
    bool fetches = submission->batch.fetches && whole_result_is_needed(result, with_files);
    if (submission->table.is_terminal || fetches)
        progress_clear(&submission->sender.progress);
    if (fetches && !submission->table.is_terminal) {
        struct error err;
        if (whole_result_print(&submission->blobs, result, with_files, &err) == 0)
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
    const char *folder = settings_text(submission->blobs.settings, SETTING_OUTPUT_DIR);
    submission->has_failures |= !text_equal(json_get_string(result, "status"), "succeeded");
    if (folder) {
        progress_clear(&submission->sender.progress);
        const char *inner = submission->batch.count > 1 ? item->run_id : ".";
        submission->has_failures |= !collected_save(&submission->blobs, result, folder, inner);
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
        progress_show(&sender->progress, "finished", total - sender->awaited.count, total);
    }
    return submission->has_failures ? EXIT_FAILED : EXIT_OK;
}

/* Sending needs no Redis, so a failure here stops nothing. */
static void expect_live_runs(const struct submission *submission)
{
    const struct blob_client *blobs = &submission->blobs;
    AUTO_STRINGS struct strings run_ids = { 0 };
    for (size_t i = 0; i < submission->batch.count; i++)
        if (submission->batch.items[i].is_live)
            strings_add(&run_ids, submission->batch.items[i].run_id);
    struct error err;
    if (run_ids.count > 0 && blob_client_is_configured(blobs) && blob_client_answers(blobs) &&
        feed_expect_all(blobs->settings, blobs->tenant, &run_ids, &err) < 0)
        log_debug("%s", err.message);
}

static int send_all(struct submission *submission, bool waits, struct error *err)
{
    struct sender *sender = &submission->sender;
    struct bookmark *bookmark = &submission->batch.bookmark;
    if (bookmark->is_resumed)
        log_info("an earlier submit of these requests did not finish, so they keep the batch name "
                 "%s, and repeat no side effect; another --batch runs them anew",
                 bookmark->batch);
    expect_live_runs(submission);
    terminal_catch_signals();
    sender->is_interrupted = terminal_take_signal;
    bookmark_keep(bookmark);
    int status = sender_send(sender, &submission->batch, err);
    if (status == 0 && waits)
        return await_all(submission, err);
    sender_print_sent(sender);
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
    const char *name = batch->bookmark.batch;
    size_t sent = submission->sender.acknowledged;
    if (!name && sent > 0) {
        log_info("the request is sent, so do not send it again");
        sender_refer_to_status(&submission->sender, err);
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
        .batch.is_dry = is_dry,
        .sender.progress = progress_new(),
        .table = table_new(settings, is_dry ? verdict_columns : result_columns),
    };
    if (route_find(settings, ROUTE_TO_SEND, &submission.route, err) < 0)
        return -1;
    submission.blobs = blob_client_new(settings, submission.route.tenant);
    submission.batch.binding = route_bound_unit(&submission.route) ? submission.route.policy : NULL;
    if (submission.batch.binding)
        submission.sender.more_to_check = ", and that `runfleet top` does not show it as held";
    AUTO_DRAFT struct draft draft = { .blobs = &submission.blobs };
    const char *unit = operands->count > 0 ? operands->items[0] : NULL;
    submission.batch.insists = settings->given[SETTING_LARGE_OUTPUT];
    submission.batch.fetches = waits && !is_dry &&
                               settings_switch(settings, SETTING_LARGE_OUTPUT) &&
                               blob_client_answers(&submission.blobs);
    if (batch_read(&submission.batch, &draft, unit, err) < 0)
        return -1;
    for (size_t i = 0; submission.batch.binding && i < submission.batch.count; i++)
        submission.sender.has_dry_input |= submission.batch.items[i].is_dry;
    if (sender_open(settings, &submission.route, waits, &submission.sender, err) < 0)
        return -1;

    int status = send_all(&submission, waits, err);
    if (status >= 0 && output_finish(err) < 0)
        status = -1;
    if (status >= 0)
        bookmark_forget(&submission.batch.bookmark);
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
                         DRAFT_SETTINGS, SETTING_WORKSPACE, DRAFT_FILE_SETTINGS, SETTING_LIVE,
                         SETTING_LARGE_OUTPUT, SENDER_SETTINGS, BLOB_SETTINGS, SETTING_JSON),
    .run = run,
};
