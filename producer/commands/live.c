/* The commands that watch a live run, and talk to it. */
#include <inttypes.h>
#include <signal.h>

#include "producer/commands/commands.h"
#include "producer/live/terminal.h"
#include "producer/live/verdict.h"
#include "producer/live/watch.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/route_flags.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"

#define WATCH_SETTINGS                                                                             \
    SETTING_FROM_OFFSET, SETTING_AS_EVENTS, SETTING_START_SECONDS, BLOB_SETTINGS, ROUTE_SETTINGS,  \
        SETTING_FLEET
#define HINT_AFTER_MS 2000

static int refuse_unknown(const char *run_id, struct error *err)
{
    return error_set(err, ERR_MALFORMED,
                     "the run %.256s has no live output: it has not started, did not ask for "
                     "`live`, ended long ago, or is of another --tenant. See `runfleet status`",
                     run_id);
}

static int await_start(const struct settings *settings, struct watch *watch, const char *run_id,
                       struct error *err)
{
    int64_t began_ms = clock_monotonic_ms();
    int64_t patience_ms = settings_integer(settings, SETTING_START_SECONDS) * MS_PER_SECOND;
    for (bool has_hinted = false; !watch->feed.is_known;) {
        int64_t waited_ms = clock_monotonic_ms() - began_ms;
        if (waited_ms > patience_ms)
            return refuse_unknown(run_id, err);
        if (waited_ms > HINT_AFTER_MS && !has_hinted) {
            log_info("waiting for the run to start");
            has_hinted = true;
        }
        if (watch_rest(watch, err) < 0 || feed_look(&watch->feed, err) < 0)
            return -1;
    }
    return 0;
}

static int begin(const struct settings *settings, struct watch *watch, const char *run_id,
                 bool waits, struct error *err)
{
    watch->as_events = settings_switch(settings, SETTING_AS_EVENTS);
    watch->feed.offset = settings_integer(settings, SETTING_FROM_OFFSET);
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        feed_open(&fleet, route.tenant, run_id, &watch->feed, err) < 0)
        return -1;
    if (waits)
        return await_start(settings, watch, run_id, err);
    return watch->feed.is_known ? 0 : refuse_unknown(run_id, err);
}

static int check_worker(const struct feed *feed, struct error *err)
{
    if (!feed->is_known)
        return error_set(err, ERR_MALFORMED, "the run's output is no longer in Redis");
    if (feed->silent_ms >= WATCH_SILENCE_MS)
        return error_set(err, ERR_UNREACHABLE,
                         "the run's worker has been silent for %" PRId64
                         " s, and may have died; `runfleet status` says what becomes of the run",
                         feed->silent_ms / MS_PER_SECOND);
    return 0;
}

/* Shows what is new, or else waits a moment. */
static int follow(struct watch *watch, struct error *err)
{
    int has_more = watch_step(watch, err);
    if (has_more == 0 && (check_worker(&watch->feed, err) < 0 || watch_rest(watch, err) < 0))
        has_more = -1;
    if (has_more < 0 && err->code == ERR_UNREACHABLE)
        error_append(err, ". To read on, give --offset %" PRId64, watch->feed.offset);
    return has_more < 0 ? -1 : 0;
}

/* It ends where the output did when it began, however fast that grows. */
static int show_present(struct watch *watch, struct error *err)
{
    int64_t size = watch->feed.size;
    int has_more;
    do
        has_more = watch_step(watch, err);
    while (has_more > 0 && (watch->feed.offset <= size || watch->feed.has_ended));
    struct error silence;
    if (has_more == 0 && check_worker(&watch->feed, &silence) < 0)
        log_warning("%s", silence.message);
    return has_more < 0 ? -1 : 0;
}

static int logs(const struct settings *settings, const struct strings *operands, struct error *err)
{
    bool follows = settings_switch(settings, SETTING_FOLLOW_RUN);
    AUTO_WATCH struct watch watch = watch_new();
    if (begin(settings, &watch, operands->items[0], follows, err) < 0 ||
        (!follows && show_present(&watch, err) < 0))
        return -1;
    while (follows && !watch.verdict)
        if (follow(&watch, err) < 0)
            return -1;
    if (!watch.as_events)
        verdict_report(watch.verdict);
    return EXIT_OK;
}

static int terminate(const struct settings *settings, struct watch *watch, struct error *err)
{
    int64_t seconds = settings_integer(settings, SETTING_GRACE_SECONDS);
    return feed_terminate(&watch->feed, seconds * MS_PER_SECOND, err) < 0 ? -1 : 0;
}

static int leave(const struct watch *watch, int status)
{
    terminal_restore();
    log_info("the run goes on; to read on, give --offset %" PRId64, watch->feed.offset);
    return status;
}

static int stay(const struct settings *settings, struct watch *watch, struct error *err)
{
    terminal_catch_signals();
    while (!watch->verdict) {
        int signal = terminal_take_signal();
        if (signal == SIGINT)
            terminal_allow_seconds(settings_integer(settings, SETTING_GRACE_SECONDS));
        if (signal == SIGINT && terminate(settings, watch, err) < 0)
            return -1;
        if (signal && signal != SIGINT)
            return leave(watch, EXIT_BY_SIGNAL + signal);
        if (watch->input.keeps_open && watch->input.has_finished)
            return EXIT_OK;
        if (watch->input.wants_to_leave)
            return stdin_relay_send(&watch->input, &watch->feed, err) < 0 ? -1
                                                                          : leave(watch, EXIT_OK);
        if (follow(watch, err) < 0)
            return watch->has_lost_reader ? EXIT_BY_SIGNAL + SIGPIPE : -1;
    }
    terminal_restore();
    verdict_report(watch->verdict);
    return verdict_exit_status(watch->verdict);
}

static int attach(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    bool terminates = settings_switch(settings, SETTING_TERMINATE);
    bool detaches = settings_switch(settings, SETTING_LEAVE);
    AUTO_WATCH struct watch watch = watch_new();
    watch.passes_input = !terminates;
    watch.input.keeps_open = detaches;
    if (begin(settings, &watch, operands->items[0], true, err) < 0 ||
        (terminates && terminate(settings, &watch, err) < 0))
        return -1;
    if (detaches && terminates)
        return EXIT_OK;
    if (detaches && (!watch.feed.has_stdin || watch.feed.has_ended))
        return error_set(err, ERR_MALFORMED, "the run takes no input, as it %s",
                         watch.feed.has_ended ? "has ended" : "did not ask for `stdin`");
    return stay(settings, &watch, err);
}

const struct command logs_command = {
    "logs",
    "RUN_ID",
    1,
    1,
    "Print the output of a live run.",
    SETTINGS(SETTING_FOLLOW_RUN, WATCH_SETTINGS),
    logs,
};

const struct command attach_command = {
    "attach",
    "RUN_ID",
    1,
    1,
    "Join a live run: its output, its input and its terminal, which Ctrl-] leaves.",
    SETTINGS(SETTING_LEAVE, SETTING_TERMINATE, SETTING_GRACE_SECONDS, WATCH_SETTINGS),
    attach,
};
