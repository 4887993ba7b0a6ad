#include "worker/live/broadcast.h"

#include <signal.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/store/live.h"
#include "worker/live/outbox.h"

#define EXCHANGE_INTERVAL_MS 25
#define FLUSH_PATIENCE_MS (60 * MS_PER_SECOND)
#define TYPED_BYTES_MAX (256 * KIB)

/* Indexes into the script's answer. Each input takes three items. */
enum {
    AT_GRACE,
    AT_ROWS,
    AT_COLUMNS,
    AT_INPUTS
};

struct broadcaster {
    struct loop *loop;
    struct pipeline *pipeline;
    const char *fleet;
    struct list broadcasts;
};

struct broadcast {
    struct broadcaster *broadcaster;
    struct link link;
    struct live_keys keys;
    struct task exchange;
    bool is_exchanging;
    int64_t gives_up_ms; /* 0 until the run has ended. */

    struct outbox outbox;
    struct list batch; /* The entries that Redis has not confirmed. */
    struct token batch_name;
    char *last_input_id;

    struct console console;
    struct execution *execution;
    struct terminal_size window;
    int64_t kills_at_ms; /* 0 until a watcher asks to end the run. */
};

static void broadcast_free(struct broadcast *self)
{
    link_remove(&self->link);
    task_cancel(&self->exchange);
    live_keys_done(&self->keys);
    outbox_done(&self->outbox);
    outbox_entries_free(&self->batch);
    buffer_done(&self->console.typed);
    free(self->last_input_id);
    free(self);
}

static void apply_window(struct broadcast *self, const struct redis_reply *reply)
{
    struct terminal_size window = { redis_reply_integer(reply, AT_ROWS),
                                    redis_reply_integer(reply, AT_COLUMNS) };
    bool is_sound = window.rows > 0 && window.rows <= REQUEST_WINDOW_MAX && window.columns > 0 &&
                    window.columns <= REQUEST_WINDOW_MAX;
    bool is_new = window.rows != self->window.rows || window.columns != self->window.columns;
    if (self->window.rows > 0 && is_sound && is_new && sandbox_resize(self->execution, &window))
        self->window = window;
}

static void apply_termination(struct broadcast *self, const struct redis_reply *reply)
{
    int64_t grace_ms;
    if (!text_to_integer(redis_reply_text(reply, AT_GRACE), &grace_ms) || grace_ms > MS_PER_DAY)
        return;
    int64_t due_ms = clock_monotonic_ms() + (grace_ms > 0 ? grace_ms : 0);
    if (self->kills_at_ms == 0 ? sandbox_interrupt(self->execution, SIGTERM)
                               : due_ms < self->kills_at_ms)
        self->kills_at_ms = due_ms;
}

static void apply_input(struct broadcast *self, const struct redis_reply *reply)
{
    struct console *console = &self->console;
    for (size_t i = AT_INPUTS; i + 2 < reply->count; i += 3) {
        free(self->last_input_id);
        self->last_input_id = string_copy(redis_reply_text(reply, i));
        console->is_open &= text_equal(redis_reply_text(reply, i + 1), "stdin");
        if (console->is_open)
            buffer_add_slice(&console->typed, buffer_slice(&reply->items[i + 2]));
    }
    sandbox_pass_typed(self->execution);
}

static bool has_more(const struct broadcast *self)
{
    return self->batch.first || self->outbox.waiting.first;
}

/* This may be called from within exchange(), so whatever it starts must only post tasks. */
static void on_reply(void *context, struct redis_reply *reply)
{
    struct broadcast *self = context;
    bool is_taken = reply && !reply->is_error;
    self->is_exchanging = false;
    if (is_taken)
        outbox_entries_free(&self->batch);
    if (is_taken && self->execution) {
        apply_window(self, reply);
        apply_input(self, reply);
        apply_termination(self, reply);
    }
    bool is_hurried = is_taken && (self->gives_up_ms > 0 || reply->count > AT_INPUTS);
    loop_post_after(self->broadcaster->loop, &self->exchange,
                    is_hurried ? 0 : EXCHANGE_INTERVAL_MS);
}

static void send_batch(struct broadcast *self)
{
    const struct live_keys *keys = &self->keys;
    bool has_room = self->execution && self->console.typed.size < TYPED_BYTES_MAX;
    const struct slice start[] = {
        slice_of("EVALSHA"),
        slice_of(pipeline_script(self->broadcaster->pipeline)),
        slice_of("4"),
        slice_of(keys->state),
        slice_of(keys->output),
        slice_of(keys->input),
        slice_of(keys->ended),
        slice_of("exchange"),
        slice_of(self->batch_name.text),
        slice_of(self->last_input_id),
        slice_of(has_room ? "1" : "0"),
    };
    AUTO_FREE struct slice *command =
        memory_zeroed(ARRAY_LENGTH(start) + 2 * self->batch.count, sizeof *command);
    size_t count = 0;
    for (; count < ARRAY_LENGTH(start); count++)
        command[count] = start[count];
    LIST_FOR_EACH(entry, &self->batch, struct outbox_entry, link) {
        command[count++] = slice_of(entry->kind);
        command[count++] = buffer_slice(&entry->data);
    }
    self->is_exchanging = true;
    pipeline_send(self->broadcaster->pipeline, command, count, on_reply, self);
}

static void exchange(struct task *task)
{
    struct broadcast *self = CONTAINER_OF(task, struct broadcast, exchange);
    int64_t now_ms = clock_monotonic_ms();
    if (self->gives_up_ms > 0 && (!has_more(self) || now_ms > self->gives_up_ms)) {
        broadcast_free(self);
        return;
    }
    if (self->execution && self->kills_at_ms > 0 && now_ms >= self->kills_at_ms)
        sandbox_interrupt(self->execution, SIGKILL);
    if (!self->batch.first) {
        outbox_take(&self->outbox, &self->batch);
        self->batch_name = token_new();
    }
    send_batch(self);
}

static void exchange_soon(struct broadcast *self)
{
    if (!self->is_exchanging)
        loop_post(self->broadcaster->loop, &self->exchange);
}

static void hear(struct console *console, bool is_errors, struct slice bytes)
{
    outbox_add_output(&CONTAINER_OF(console, struct broadcast, console)->outbox, is_errors, bytes);
}

struct broadcast *broadcast_new(struct broadcaster *broadcaster, const char *tenant,
                                const char *run_id)
{
    struct broadcast *self = NEW(struct broadcast);
    self->broadcaster = broadcaster;
    self->keys = live_keys_new(broadcaster->fleet, tenant, run_id);
    self->exchange.run = exchange;
    self->last_input_id = string_copy("0-1");
    self->console.hear = hear;
    list_append(&broadcaster->broadcasts, &self->link);
    return self;
}

void broadcast_attach(struct broadcast *self, const struct liveness *liveness,
                      struct execution *execution, const struct secrets *secrets)
{
    const char abilities[] = { liveness->has_stdin ? '1' : '0', liveness->rows > 0 ? '1' : '0', 0 };
    outbox_add_event(&self->outbox, "start", abilities);
    self->outbox.secrets = secrets;
    self->console.is_open = liveness->has_stdin;
    self->window = (struct terminal_size){ liveness->rows, liveness->columns };
    self->kills_at_ms = 0;
    self->execution = execution;
    execution->console = &self->console;
    exchange_soon(self);
}

void broadcast_detach(struct broadcast *self)
{
    outbox_end_output(&self->outbox);
    self->execution = NULL;
}

void broadcast_end(struct broadcast *self, const struct json *result)
{
    if (!self)
        return;
    AUTO_JSON struct json *verdict = json_put_copies(json_new_object(), result, "status", "reason",
                                                     "message", "exit_code", "signal", NULL);
    AUTO_FREE char *text = json_print(verdict, JSON_COMPACT);
    broadcast_detach(self);
    if (result)
        outbox_add_event(&self->outbox, "end", text);
    self->gives_up_ms = clock_monotonic_ms() + FLUSH_PATIENCE_MS;
    exchange_soon(self);
}

int broadcaster_open(struct loop *loop, const struct redis_address *address, const char *fleet,
                     struct broadcaster **ret_broadcaster, struct error *err)
{
    const struct pipeline_options options = {
        loop, address, live_script, "Runs that need blobs wait, and live runs cannot be watched"
    };
    AUTO_FREE struct broadcaster *broadcaster = NEW(struct broadcaster);
    *broadcaster = (struct broadcaster){ loop, .fleet = fleet };
    if (pipeline_open(&options, &broadcaster->pipeline, err) < 0)
        return -1;
    *ret_broadcaster = TAKE(broadcaster);
    return 0;
}

void broadcaster_free(struct broadcaster *broadcaster)
{
    if (!broadcaster)
        return;
    pipeline_free(broadcaster->pipeline);
    LIST_FOR_EACH(broadcast, &broadcaster->broadcasts, struct broadcast, link)
        broadcast_free(broadcast);
    free(broadcaster);
}
