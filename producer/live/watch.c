#include "producer/live/watch.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "producer/live/terminal.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/settings/output_table.h"

#define BUSY_REST_MS 10
#define IDLE_REST_MS 100
#define IDLE_AFTER_MS 2000

struct watch watch_new(void)
{
    return (struct watch){
        .writers = { fd_writer_new(STDOUT_FILENO), fd_writer_new(STDERR_FILENO) },
        .active_ms = clock_monotonic_ms(),
    };
}

void watch_done(struct watch *watch)
{
    for (size_t i = 0; i < ARRAY_LENGTH(watch->writers); i++)
        fd_writer_done(&watch->writers[i]);
    terminal_restore();
    feed_done(&watch->feed);
    buffer_done(&watch->input.unsent);
    json_free(TAKE(watch->verdict));
}

static void print_event(const char *name, int64_t offset, int64_t size, const char *key,
                        struct json *value)
{
    AUTO_JSON struct json *event = json_new_object();
    json_put_string(event, "event", name);
    json_put_integer(event, "offset", offset);
    json_put_integer(event, "next_offset", offset + size);
    if (key)
        json_put(event, key, value);
    table_print(&(struct table){ .as_json = true, .is_terminal = isatty(STDOUT_FILENO) }, event);
}

static int print_events(const struct watch *watch, const struct feed_entry *entry)
{
    const char *name = feed_kind_names[entry->kind];
    int64_t size = (int64_t)entry->data.size;
    AUTO_BUFFER struct buffer text = { 0 };
    if (entry->dropped > 0)
        print_event("dropped", entry->offset - entry->dropped, entry->dropped, NULL, NULL);
    if (entry->kind == FEED_START) {
        print_event(name, entry->offset, 0, NULL, NULL);
    } else if (entry->kind == FEED_END) {
        print_event(name, entry->offset, 0, "verdict", json_copy(watch->verdict));
    } else if (utf8_is_valid(entry->data)) {
        print_event(name, entry->offset, size, "text", json_new_bytes(entry->data));
    } else {
        base64_encode(&text, entry->data);
        print_event(name, entry->offset, size, "base64", json_new_string(buffer_text(&text)));
    }
    return fflush(stdout) == 0 ? 0 : -1;
}

static bool is_at_terminal(const struct watch *watch)
{
    return watch->passes_input && watch->feed.has_terminal;
}

/* It fails as a write would, if nobody reads any more. */
static int hold(struct watch *watch, const struct feed_entry *entry)
{
    if (entry->kind == FEED_STDOUT || entry->kind == FEED_STDERR)
        watch->held_bytes[entry->kind] += entry->data.size;
    struct pollfd output = { .fd = STDOUT_FILENO };
    if (poll(&output, 1, 0) <= 0 || !(output.revents & POLLERR))
        return 0;
    errno = EPIPE;
    return -1;
}

static int print_bytes(struct watch *watch, const struct feed_entry *entry)
{
    if (watch->has_gap && watch->stops_at_gap)
        return hold(watch, entry);
    if (entry->dropped > 0) {
        terminal_restore();
        log_warning("%" PRId64 " bytes were dropped at offset %" PRId64
                    ", as only the newest output is kept",
                    entry->dropped, entry->offset - entry->dropped);
    }
    if (entry->kind != FEED_STDOUT && entry->kind != FEED_STDERR)
        return 0;
    if (is_at_terminal(watch)) {
        terminal_make_raw();
        watch->writers[entry->kind].escapes = false;
    }
    watch->shown_bytes[entry->kind] += entry->data.size;
    return fd_writer_write(&watch->writers[entry->kind], entry->data);
}

static int show(const struct feed_entry *entry, void *context, struct error *err)
{
    struct watch *watch = context;
    watch->has_gap |= entry->dropped > 0;
    if (entry->kind == FEED_END && !watch->verdict &&
        json_parse_record(entry->data, &watch->verdict, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "the run's verdict is damaged");
    if ((watch->as_events ? print_events(watch, entry) : print_bytes(watch, entry)) == 0)
        return 0;
    watch->has_lost_reader = errno == EPIPE;
    return error_errno(err, ERR_SYSTEM, "write the output");
}

static bool is_typing(const struct watch *watch)
{
    const struct feed *feed = &watch->feed;
    return watch->passes_input && feed->redis && feed->has_stdin && !feed->has_ended &&
           feed->silent_ms < WATCH_SILENCE_MS;
}

int watch_step(struct watch *watch, struct error *err)
{
    int count = feed_read(&watch->feed, show, watch, err);
    if (count < 0)
        return -1;
    if (count > 0 || watch->input.unsent.size > 0)
        watch->active_ms = clock_monotonic_ms();
    if (!is_typing(watch)) {
        terminal_restore();
        return count > 0;
    }

    struct terminal_size window;
    if (is_at_terminal(watch)) {
        terminal_make_raw();
        if (terminal_take_resize() && terminal_window(&window) &&
            feed_resize(&watch->feed, window.rows, window.columns, err) < 0)
            return -1;
    }
    /* Keys must get through also while the output never pauses. */
    if (stdin_relay_read(&watch->input, 0, err) < 0 ||
        stdin_relay_send(&watch->input, &watch->feed, err) < 0)
        return -1;
    return count > 0;
}

int watch_rest(struct watch *watch, struct error *err)
{
    bool is_idle = clock_monotonic_ms() - watch->active_ms > IDLE_AFTER_MS;
    int timeout_ms = is_idle ? IDLE_REST_MS : BUSY_REST_MS;
    if (is_typing(watch))
        return stdin_relay_read(&watch->input, timeout_ms, err) < 0 ? -1 : 0;
    poll(NULL, 0, timeout_ms);
    return 0;
}
