#include "producer/client/runs/feed.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"

#define PAGE_ENTRIES "256"

const char *const feed_kind_names[] = { "stdout", "stderr", "start", "end", NULL };

/* The places of an entry in a flattened reply. */
enum {
    AT_ID,
    AT_KIND = 2,
    AT_DATA = 4,
    ENTRY_ITEMS,
};

int feed_open(const struct fleet *fleet, const char *tenant, const char *run_id, struct feed *feed,
              struct error *err)
{
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    feed->keys = live_keys_new(fleet->name, tenant, run_id);
    if (fleet_connect_redis(fleet, REDIS_FOR_BLOBS, &feed->redis, err) < 0 ||
        redis_call(feed->redis, REDIS_WORDS("SCRIPT", "LOAD", live_script), &sha, err) < 0)
        return -1;
    feed->script = string_copy(redis_reply_text(&sha, 0));
    return feed_look(feed, err);
}

void feed_done(struct feed *feed)
{
    redis_free(TAKE(feed->redis));
    live_keys_done(&feed->keys);
    free(TAKE(feed->script));
    free(TAKE(feed->last_id));
}

static void ask_state(struct feed *feed)
{
    redis_queue(feed->redis, REDIS_WORDS("TIME"));
    redis_queue(feed->redis, REDIS_WORDS("HMGET", feed->keys.state, "version", "phase", "stdin",
                                         "terminal", "offset", "beat_at"));
}

static int take_state(struct feed *feed, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply time = { 0 };
    DONE(redis_reply_done) struct redis_reply state = { 0 };
    if (redis_await(feed->redis, &time, err) < 0 || redis_await(feed->redis, &state, err) < 0)
        return -1;
    if (redis_reply_integer(&state, 0) > 1)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "the run's worker is of a later release; upgrade this one");
    feed->is_known = *redis_reply_text(&state, 1);
    feed->has_ended = text_equal(redis_reply_text(&state, 1), "ended");
    feed->has_started = *redis_reply_text(&state, 2);
    feed->has_stdin = redis_reply_integer(&state, 2);
    feed->has_terminal = redis_reply_integer(&state, 3);
    feed->size = redis_reply_integer(&state, 4);
    int64_t now_ms =
        redis_reply_integer(&time, 0) * MS_PER_SECOND + redis_reply_integer(&time, 1) / 1000;
    feed->silent_ms =
        feed->is_known && !feed->has_ended ? now_ms - redis_reply_integer(&state, 5) : 0;
    return 0;
}

int feed_look(struct feed *feed, struct error *err)
{
    ask_state(feed);
    return take_state(feed, err);
}

/* Fits an entry that ends at `end` to what has been seen. False if nothing of it is new. */
static bool join(struct feed_entry *entry, int64_t end, int64_t *seen)
{
    bool is_output = entry->kind == FEED_STDOUT || entry->kind == FEED_STDERR;
    if (is_output && end <= *seen)
        return false;
    entry->offset = is_output ? end - (int64_t)entry->data.size : end;
    if (entry->offset > *seen) {
        entry->dropped = entry->offset - *seen;
    } else if (is_output) {
        entry->data = slice_from(entry->data, (size_t)(*seen - entry->offset));
        entry->offset = *seen;
    }
    *seen = end > *seen ? end : *seen;
    return true;
}

int feed_read(struct feed *feed, feed_visitor *visit, void *context, struct error *err)
{
    AUTO_FREE char *start = feed->last_id ? string_format("(%s", feed->last_id) : string_copy("-");
    DONE(redis_reply_done) struct redis_reply page = { 0 };
    /* The state comes second, so that it is never older than an entry. */
    redis_queue(feed->redis,
                REDIS_WORDS("XRANGE", feed->keys.output, start, "+", "COUNT", PAGE_ENTRIES));
    ask_state(feed);
    if (redis_await(feed->redis, &page, err) < 0 || take_state(feed, err) < 0)
        return -1;

    for (size_t i = 0; i + ENTRY_ITEMS <= page.count; i += ENTRY_ITEMS) {
        free(feed->last_id);
        feed->last_id = string_copy(redis_reply_text(&page, i + AT_ID));
        int kind = text_choice(redis_reply_text(&page, i + AT_KIND), feed_kind_names);
        if (kind < 0)
            continue;
        struct feed_entry entry = { (enum feed_kind)kind,
                                    .data = buffer_slice(&page.items[i + AT_DATA]) };
        if (join(&entry, strtoll(feed->last_id, NULL, 10), &feed->offset) &&
            visit(&entry, context, err) < 0)
            return -1;
    }
    return (int)(page.count / ENTRY_ITEMS);
}

static int tell(struct feed *feed, const char *action, const char *first, struct slice second,
                struct error *err)
{
    const struct live_keys *keys = &feed->keys;
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(feed->redis,
                   REDIS_COMMAND(slice_of("EVALSHA"), slice_of(feed->script), slice_of("4"),
                                 slice_of(keys->state), slice_of(keys->output),
                                 slice_of(keys->input), slice_of(keys->ended), slice_of(action),
                                 slice_of(first), second),
                   &reply, err) < 0)
        return -1;
    return text_equal(redis_reply_text(&reply, 0), "taken");
}

int feed_expect(struct feed *feed, struct error *err)
{
    if (!feed->has_ended || feed->has_started)
        return 0;
    return tell(feed, "expect", "", slice_of(""), err) < 0 ? -1 : feed_look(feed, err);
}

static int expect_each(const struct fleet *fleet, const char *tenant, const struct strings *run_ids,
                       struct error *err)
{
    DONE(feed_done) struct feed feed = { 0 };
    if (feed_open(fleet, tenant, run_ids->items[0], &feed, err) < 0)
        return -1;
    for (size_t i = 0; i < run_ids->count; i++) {
        live_keys_done(&feed.keys);
        feed.keys = live_keys_new(fleet->name, tenant, run_ids->items[i]);
        if (tell(&feed, "expect", "", slice_of(""), err) < 0)
            return -1;
    }
    return 0;
}

void feed_expect_all(const struct blob_client *blobs, const struct strings *run_ids)
{
    struct error err;
    if (run_ids->count > 0 && blobs->fleet->has_blob_redis && blob_client_answers(blobs) &&
        expect_each(blobs->fleet, blobs->tenant, run_ids, &err) < 0)
        fleet_notice(blobs->fleet, NOTICE_DEBUG, "%s", err.message);
}

int feed_type(struct feed *feed, struct slice bytes, struct error *err)
{
    return tell(feed, "type", "stdin", bytes, err);
}

int feed_close_input(struct feed *feed, struct error *err)
{
    return tell(feed, "type", "close", slice_of(""), err);
}

int feed_resize(struct feed *feed, int rows, int columns, struct error *err)
{
    AUTO_FREE char *height = string_format("%d", rows);
    AUTO_FREE char *width = string_format("%d", columns);
    return tell(feed, "resize", height, slice_of(width), err);
}

int feed_terminate(struct feed *feed, int64_t grace_ms, struct error *err)
{
    AUTO_FREE char *grace = string_format("%lld", (long long)grace_ms);
    return tell(feed, "terminate", grace, slice_of(""), err);
}
