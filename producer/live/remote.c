/* The output is shown as it comes, from the live stream. That may drop bytes, or be out of reach,
 * so whatever it has not shown is taken from the result afterwards. */
#include "producer/live/remote.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "producer/client/files/collected.h"
#include "producer/client/runs/cancel.h"
#include "producer/live/terminal.h"
#include "producer/live/verdict.h"
#include "producer/live/watch.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/record/large.h"
#include "shared/record/topics.h"

/* An input that is text, is no longer than this and ends this soon goes in the request. */
#define INLINE_INPUT_BYTES (128 * KIB)
#define INLINE_INPUT_MS 100
#define POLL_MS 100
#define PATIENCE_MS 2000
/* After a signal and the run's grace: for saving its workspace, and for the result to come. */
#define LAST_RESULT_MS ((TERMINAL_WIND_UP_SECONDS - 2) * MS_PER_SECOND)

struct remote {
    const struct settings *settings;
    struct fleet fleet;
    char *run_id;
    struct route route;
    struct blob_client blobs;
    struct batch batch;
    struct sender sender;
    struct watch watch;
    struct json *result;
    int signal;       /* The signal that has interrupted the command, or 0. */
    int64_t leave_ms; /* After that signal: when to stop waiting for the result. */
    bool has_noted_silence, has_lost_output;
};

static void remote_done(struct remote *remote)
{
    watch_done(&remote->watch);
    sender_done(&remote->sender);
    batch_done(&remote->batch);
    blob_client_done(&remote->blobs);
    json_free(remote->result);
    free(remote->run_id);
    route_done(&remote->route);
}

static bool is_live(const struct remote *remote)
{
    return remote->watch.feed.redis;
}

/* A stream that is there already is that of an earlier run with this id. */
static int open_feed(struct remote *remote, bool is_needed, struct error *err)
{
    struct feed *feed = &remote->watch.feed;
    if (!is_needed && !remote->fleet.has_blob_redis)
        return 0;
    if (feed_open(&remote->fleet, remote->route.tenant, remote->run_id, feed, err) < 0 ||
        feed_expect(feed, err) < 0)
        return -1;
    if (feed->is_known && is_needed)
        return error_set(err, ERR_USAGE, "there is a run %s already; give another --run-id",
                         remote->run_id);
    if (feed->is_known)
        feed_done(feed);
    return 0;
}

/* Only a run id that the user chose can have been used before. */
static void expect_unwatched(const struct remote *remote)
{
    if (remote->settings->given[SETTING_RUN_ID])
        feed_expect_all(&remote->blobs, settings_list(remote->settings, SETTING_RUN_ID));
}

static void ask_for_terminal(struct json *request)
{
    struct json *live = object_under(request, "live");
    struct json *variables = object_under(json_get(request, "exec"), "env");
    struct terminal_size window;
    json_put_boolean(live, "terminal", true);
    if (terminal_window(&window)) {
        json_put_integer(live, "rows", window.rows);
        json_put_integer(live, "columns", window.columns);
    }
    if (getenv("TERM") && !json_get(variables, "TERM"))
        json_put_string(variables, "TERM", getenv("TERM"));
}

/* A request that may be sent again should come out the same, so it waits longer for its input. */
static int read_ahead(struct remote *remote, struct error *err)
{
    struct stdin_relay *input = &remote->watch.input;
    bool is_patient = !is_live(remote) || remote->settings->given[SETTING_RUN_ID] ||
                      remote->settings->given[SETTING_IDEMPOTENCY_KEY];
    int64_t deadline_ms = clock_monotonic_ms() + (is_patient ? PATIENCE_MS : INLINE_INPUT_MS);
    while (!isatty(STDIN_FILENO) && !input->is_at_end && input->unsent.size <= INLINE_INPUT_BYTES) {
        if (clock_monotonic_ms() >= deadline_ms) {
            if (is_live(remote))
                break;
            log_info("waiting for the end of standard input; if there is none, add </dev/null");
            deadline_ms = INT64_MAX;
        }
        if (stdin_relay_read(input, INLINE_INPUT_MS, err) < 0)
            return -1;
    }
    return 0;
}

static int arrange_input(struct remote *remote, struct json *request, struct error *err)
{
    struct stdin_relay *input = &remote->watch.input;
    if (read_ahead(remote, err) < 0)
        return -1;
    struct slice bytes = buffer_slice(&input->unsent);
    if (input->is_at_end && utf8_is_valid(bytes)) {
        if (bytes.size > 0)
            json_put(json_get(request, "exec"), "stdin", json_new_bytes(bytes));
        buffer_done(&input->unsent);
    } else if (is_live(remote)) {
        json_put_boolean(object_under(request, "live"), "stdin", true);
    } else if (bytes.size > 0) {
        return error_set(err, ERR_USAGE,
                         "standard input that is not text, or has over %zu bytes, goes through "
                         "Redis; give --redis-url, and a --run-id that is new",
                         INLINE_INPUT_BYTES);
    }
    return 0;
}

static int prepare(struct remote *remote, struct json *request, bool wants_terminal,
                   struct error *err)
{
    if (open_feed(remote, wants_terminal, err) < 0)
        return -1;
    if (is_live(remote))
        object_under(request, "live");
    remote->watch.passes_input = true;
    remote->watch.stops_at_gap = !wants_terminal;
    remote->batch.insists = true;
    remote->batch.fetches = remote->fleet.has_blob_redis && !wants_terminal;
    return 0;
}

static int cancel(struct remote *remote, struct error *err)
{
    /* If the user chose the run id, other tenants may have chosen the same. */
    const char *tenant = remote->settings->given[SETTING_RUN_ID] ? remote->route.tenant : NULL;
    return cancel_run_in_haste(&remote->fleet, &remote->sender.kafka, remote->run_id, tenant,
                               "the command that waited for it was interrupted", err);
}

/* Gives 1 if the run is given its grace, and 0 if it is cancelled, which saves nothing. */
static int stop(struct remote *remote, struct error *err)
{
    if (!is_live(remote) || !remote->watch.feed.has_started)
        return cancel(remote, err);
    int64_t grace_ms = settings_integer(remote->settings, SETTING_GRACE_SECONDS) * MS_PER_SECOND;
    return feed_terminate(&remote->watch.feed, grace_ms, err) < 0 ? -1 : 1;
}

/* Holding output back is of no use once there is more than the result will have, and the command
 * may never end unless its reader does. */
static void release_endless_output(struct remote *remote)
{
    struct watch *watch = &remote->watch;
    if (!watch->stops_at_gap || watch->held_bytes[FEED_STDOUT] <= watch->held_bytes[FEED_STDERR] ||
        watch->feed.size <= (int64_t)(LARGE_VALUE_BYTES_MAX + RECORD_BYTES_MAX))
        return;
    log_error("the output has passed %zu MiB faster than it was read, so parts are missing; write "
              "it to a file, and --collect that",
              LARGE_VALUE_BYTES_MAX / MIB);
    watch->stops_at_gap = false;
    remote->has_lost_output = true;
}

/* Gives whether there may be more to show at once. */
static int step(struct remote *remote, struct error *err)
{
    struct watch *watch = &remote->watch;
    int status = is_live(remote) && !watch->verdict ? watch_step(watch, err) : 0;
    remote->sender.knows_of_worker |= watch->feed.is_known;
    remote->sender.is_running = status >= 0 && watch->feed.is_known && !watch->verdict &&
                                watch->feed.silent_ms < WATCH_SILENCE_MS;
    if (status < 0 && err->code == ERR_UNREACHABLE) {
        terminal_restore();
        log_warning("%s. The run gets no more input, and its output comes when it ends",
                    err->message);
        feed_done(&watch->feed);
        return 0;
    }
    release_endless_output(remote);
    if (watch->feed.silent_ms >= WATCH_SILENCE_MS && !remote->has_noted_silence) {
        log_warning("the run's worker has fallen silent; waiting for the fleet's verdict");
        remote->has_noted_silence = true;
    }
    return status;
}

static int give_up(struct remote *remote, struct error *err)
{
    terminal_restore();
    struct error later;
    if (stop(remote, &later) < 0)
        log_warning("the run %s may go on: %s", remote->run_id, later.message);
    if (remote->watch.has_lost_reader)
        return EXIT_BY_SIGNAL + SIGPIPE;
    error_append(err, ". The run is told to end");
    return -1;
}

/* Gives whether the run is given its grace, and so its result is still worth waiting for. */
static bool stop_on_signal(struct remote *remote, int signal)
{
    int64_t grace_seconds = settings_integer(remote->settings, SETTING_GRACE_SECONDS);
    struct error err;
    remote->signal = signal;
    terminal_allow_seconds(0);
    int has_grace = stop(remote, &err);
    if (has_grace < 0) {
        terminal_restore();
        log_warning("the run %s may go on: %s", remote->run_id, err.message);
    }
    if (has_grace <= 0)
        return false;
    terminal_allow_seconds(grace_seconds);
    int64_t left_ms =
        remote->watch.verdict ? PATIENCE_MS : grace_seconds * MS_PER_SECOND + LAST_RESULT_MS;
    remote->leave_ms = clock_monotonic_ms() + left_ms;
    return true;
}

/* Gives 0 with the result, and otherwise returns as a command does. */
static int await_result(struct remote *remote, struct error *err)
{
    while (!remote->result) {
        int signal = terminal_take_signal();
        if (signal && !stop_on_signal(remote, signal))
            return EXIT_BY_SIGNAL + signal;
        if (remote->signal && clock_monotonic_ms() > remote->leave_ms) {
            terminal_restore();
            log_warning(
                "the run is told to end, but its result has not come; see `runfleet status %s`",
                remote->run_id);
            return EXIT_BY_SIGNAL + remote->signal;
        }
        int has_more = step(remote, err);
        bool is_watching = is_live(remote) && !remote->watch.verdict;
        if (has_more < 0 || (!has_more && is_watching && watch_rest(&remote->watch, err) < 0))
            return give_up(remote, err);
        if (remote->watch.input.wants_to_leave) {
            terminal_restore();
            log_info("the run goes on; come back with `runfleet attach %s`", remote->run_id);
            return 0;
        }
        if (sender_receive(&remote->sender, is_watching ? 0 : POLL_MS, &remote->result, NULL, err) <
            0)
            return refer_to_status(remote->settings, &remote->sender, err);
    }
    return 0;
}

/* The result may overtake the end of the stream. */
static int drain(struct remote *remote, struct error *err)
{
    struct watch *watch = &remote->watch;
    int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    for (int has_more; is_live(remote) && !watch->verdict;) {
        if ((has_more = step(remote, err)) != 0) {
            if (has_more < 0)
                return -1;
            continue;
        }
        if (!watch->feed.has_started || clock_monotonic_ms() > deadline_ms)
            break;
        clock_sleep_ms(10);
    }
    terminal_restore();
    return 0;
}

/* Gives whether the stream is now shown whole. */
static int show_rest(struct remote *remote, enum feed_kind kind, struct error *err)
{
    const char *name = feed_kind_names[kind];
    struct fd_writer *writer = &remote->watch.writers[kind];
    size_t shown = remote->watch.shown_bytes[kind];
    const char *blob = json_string(json_at(remote->result, "/stdout_blob/blob"));
    struct blob_store_item item;
    if (blob && kind == FEED_STDOUT) {
        blob_client_use_tenant_of(&remote->blobs, remote->result);
        if (blob_client_find(&remote->blobs, blob, &item, err) < 0 ||
            blob_client_write_to(&remote->blobs, &item, shown, writer, err) < 0)
            return -1;
        return item.size < (int64_t)LARGE_VALUE_BYTES_MAX;
    }

    AUTO_FREE char *flag = string_format("%s_truncated", name);
    AUTO_BUFFER struct buffer bytes = { 0 };
    const char *text = json_get_string(remote->result, name);
    json_add_bytes_to(&bytes, text ? text : "");
    if (shown < bytes.size && fd_writer_write(writer, slice_from(buffer_slice(&bytes), shown)) < 0)
        return error_errno(err, ERR_SYSTEM, "write the output");
    if (text && !writer->escapes && strstr(text, "\uFFFD"))
        log_warning("bytes of %s that were not UTF-8 are replaced; use --collect for those", name);
    return !json_is_true(json_get(remote->result, flag));
}

/* Gives whether standard output is whole. */
static int complete_output(struct remote *remote, struct error *err)
{
    const struct watch *watch = &remote->watch;
    bool has_all = watch->verdict && watch->feed.has_started && !watch->has_gap;
    if (has_all || (!watch->stops_at_gap && watch->feed.has_started))
        return !remote->has_lost_output;
    int has_errors = show_rest(remote, FEED_STDERR, err);
    int has_output = has_errors < 0 ? -1 : show_rest(remote, FEED_STDOUT, err);
    if (has_errors == 0 || has_output == 0)
        log_error("%s is cut short, as it is too long for a result; write it to a file, and "
                  "--collect that",
                  has_output == 0 ? "standard output" : "standard error");
    return has_output;
}

static int conclude(struct remote *remote, struct error *err)
{
    if (drain(remote, err) < 0)
        return remote->watch.has_lost_reader ? EXIT_BY_SIGNAL + SIGPIPE : -1;
    terminal_release_signals();
    int is_whole = complete_output(remote, err);
    if (is_whole < 0)
        return -1;
    const char *folder = settings_text(remote->settings, SETTING_OUTPUT_DIR);
    const struct destination to = destination_folder(folder ? folder : ".");
    if (remote->settings->given[SETTING_COLLECT])
        is_whole &= collected_save(&remote->blobs, remote->result, &to, ".");
    if (remote->settings->given[SETTING_COLLECT] && !json_first(json_get(remote->result, "files")))
        log_warning("--collect has brought no file");
    verdict_report(remote->result);
    int status = verdict_exit_status(remote->result);
    return status == EXIT_OK && !is_whole ? EXIT_NOT_THE_COMMANDS : status;
}

/* Returns as a command does. A request that is not acknowledged yet may still arrive. */
static int abandon_sending(struct remote *remote, struct error *err)
{
    if (err->code != ERR_CANCELLED)
        return refer_to_status(remote->settings, &remote->sender, err);
    stop_on_signal(remote, remote->sender.signal);
    return EXIT_BY_SIGNAL + remote->signal;
}

int remote_run(const struct settings *settings, struct json *request, bool wants_terminal,
               struct error *err)
{
    const char *run_id = settings_text(settings, SETTING_RUN_ID);
    bool detaches = settings_switch(settings, SETTING_DETACH);
    DONE(remote_done)
    struct remote remote = {
        .settings = settings,
        .fleet = fleet_from_flags(settings),
        .run_id = string_copy(run_id ? run_id : token_new().text),
        .watch = watch_new(),
    };
    if (route_find(settings, ROUTE_TO_SEND, &remote.route, err) < 0 ||
        route_check_unbound(&remote.route, err) < 0)
        return -1;
    remote.blobs = blob_client_new(&remote.fleet, remote.route.tenant);
    DONE(request_flags_done) struct request_flags flags = { settings, .blobs = &remote.blobs };
    if (settings->given[SETTING_OUTPUT_DIR] && (detaches || !settings->given[SETTING_COLLECT]))
        return error_set(err, ERR_USAGE, "--output-dir needs --collect, and no --detach");
    json_put_string(request, "run_id", remote.run_id);
    if (request_flags_set_cwd_and_env(settings, json_get(request, "exec"), err) < 0 ||
        request_flags_apply(&flags, request, err) < 0 ||
        (!detaches && prepare(&remote, request, wants_terminal, err) < 0))
        return -1;
    if (detaches)
        expect_unwatched(&remote);
    if (wants_terminal)
        ask_for_terminal(request);
    else if (detaches)
        json_put_boolean(object_under(request, "live"), "stdin", true);
    else if (arrange_input(&remote, request, err) < 0)
        return -1;
    struct sender_options sending = sender_from_flags(settings, !detaches);
    sending.is_interrupted = terminal_take_signal;
    if (is_live(&remote))
        sending.more_to_check = ", and that --tenant and --blob-redis-url are its";
    if (batch_add(&remote.batch, &remote.blobs, request, err) < 0 ||
        sender_open(&remote.fleet, &remote.route, &sending, &remote.sender, err) < 0)
        return -1;

    terminal_catch_signals();
    if (sender_send(&remote.sender, &remote.batch, err) < 0)
        return abandon_sending(&remote, err);
    if (detaches) {
        print_sent_requests(settings, &remote.sender);
        return EXIT_OK;
    }
    int status = await_result(&remote, err);
    return remote.result ? conclude(&remote, err) : status;
}
