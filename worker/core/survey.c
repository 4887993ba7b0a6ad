#include "worker/core/survey.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/record/presence.h"
#include "worker/core/census.h"
#include "worker/core/engine.h"

#define ENTRIES_PER_TURN 32768
/* The copy of a delayed request takes as long to look up as so many entries take to walk. */
#define ENTRIES_PER_COPY 32
/* A millisecond of rest pays for so many entries, or bytes of spans. */
#define ENTRIES_PER_MS 500
#define BYTES_PER_MS 100

_Static_assert(WAIT_COUNT <= SPAN_KINDS, "each wait needs a letter");
_Static_assert(2 * SURVEY_REST_MS_MAX < WAITS_LIFETIME_MS, "a list must be renewed in time");

static void forget_progress(struct survey *self)
{
    json_free(TAKE(self->rows));
    free(TAKE(self->topic));
    spans_done(&self->spans);
    self->entries = self->bytes = 0;
    self->offset = self->end = 0;
}

static bool has_waiting_records(const struct partition *partition)
{
    return partition->ledger.unfinished > partition->ledger.waiting[WAIT_NOTHING];
}

static bool is_full(const struct survey *self)
{
    return self->bytes + spans_size(&self->spans) >= SURVEY_BYTES_MAX;
}

/* The first entry at or after `offset`. The one that a turn has stopped at is seldom gone. */
static const struct ledger_entry *seek(const struct ledger *ledger, int64_t offset)
{
    const struct ledger_entry *found = ledger_find(ledger, offset);
    if (found)
        return found;
    LEDGER_FOR_EACH(entry, ledger)
        if (entry->offset > offset)
            return entry;
    return NULL;
}

static void add_entry(struct survey *self, const struct partition *partition,
                      const struct ledger_entry *entry, enum wait ready_wait)
{
    enum wait wait = entry->wait == WAIT_SLOT ? ready_wait : entry->wait;
    if (entry->offset < COPY_PLACES) {
        spans_add(&self->spans, entry->offset, wait);
        self->entries++;
    } else if (entry->is_element) { /* Its parent stands for it. */
        self->entries++;
    } else {
        spans_add_single(&self->spans, due_stub(partition, entry->offset)->origin, wait);
        self->entries += ENTRIES_PER_COPY;
    }
}

/* Gives false if the turn is over before the partition is. */
static bool walk(struct engine *engine, const struct partition *partition, size_t turn_end)
{
    struct survey *self = &engine->survey;
    const struct ledger_entry *entry = seek(&partition->ledger, self->offset);
    enum wait ready_wait = census_ready_wait(engine, partition);
    if (self->offset < COPY_PLACES)
        self->end = partition->next_offset;
    for (; entry && !is_full(self); entry = ledger_next(&partition->ledger, entry)) {
        if (self->entries >= turn_end) {
            self->offset = entry->offset;
            return false;
        }
        add_entry(self, partition, entry, ready_wait);
    }

    int64_t end = entry && entry->offset < COPY_PLACES ? entry->offset : self->end;
    self->offset = 0;
    self->bytes += spans_size(&self->spans);
    struct json *row = json_append(self->rows, spans_finish(&self->spans, partition->topic,
                                                            partition->number, end > 0 ? end : 0));
    enum wait unread_wait = census_unread_wait(engine, partition);
    if (!entry && unread_wait != WAIT_NOTHING)
        json_put_string(row, "unread", wait_names[unread_wait]);
    return true;
}

static bool is_worth_a_row(const struct engine *engine, const struct partition *partition)
{
    return partition->state == PARTITION_ACTIVE &&
           (has_waiting_records(partition) ||
            census_unread_wait(engine, partition) != WAIT_NOTHING);
}

/* Gives false if the survey needs another turn. It begins anew if its partition has gone. */
static bool take_turn(struct engine *engine)
{
    struct survey *self = &engine->survey;
    const struct window *window = &engine->window;
    const struct partition *resumed =
        self->topic ? window_find(window, self->topic, self->number) : NULL;
    if (!resumed || resumed->next_offset < self->end) {
        forget_progress(self);
        self->rows = json_new_array();
        resumed = NULL;
    }
    size_t turn_end = self->entries + ENTRIES_PER_TURN;
    for (const struct partition *partition =
             resumed ? resumed : LIST_FIRST(&window->all, struct partition, in_all);
         partition; partition = LINK_OWNER(partition->in_all.next, struct partition, in_all)) {
        if ((partition == resumed || is_worth_a_row(engine, partition)) &&
            !walk(engine, partition, turn_end)) {
            free(self->topic);
            self->topic = string_copy(partition->topic);
            self->number = partition->number;
            return false;
        }
    }
    return true;
}

static struct json *make_list(struct engine *engine)
{
    struct json *list = json_new_object();
    json_put_string(list, "schema", WAITS_SCHEMA);
    json_put_string(list, "worker", engine->worker_name);
    struct json *names = json_add(list, "names", json_new_array());
    for (enum wait wait = 0; wait < WAIT_COUNT; wait++)
        json_append(names, json_new_string(wait_names[wait]));
    json_add(list, "holds", presence_describe_holds(engine));
    json_add(list, "partitions", TAKE(engine->survey.rows));
    return list;
}

/* A list that has not changed is only renewed before it would expire. */
static void show(struct engine *engine)
{
    struct survey *self = &engine->survey;
    AUTO_JSON struct json *list = json_first(self->rows) ? make_list(engine) : NULL;
    struct digest digest = list ? digest_of_json(list) : (struct digest){ "" };
    bool is_stale = list && engine_now_ms(engine) - self->shown_ms >= SURVEY_REST_MS_MAX;
    if (!is_stale && strcmp(digest.text, self->shown.text) == 0)
        return;
    if (list)
        json_put_string(list, "time", clock_format(engine_unix_ms(engine)).text);
    engine->ports->journal.show_waits(engine->journal, list);
    self->shown = digest;
    self->shown_ms = engine_now_ms(engine);
}

static void go_on(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, survey.task);
    struct survey *self = &engine->survey;
    if (!take_turn(engine)) {
        engine_post_after(engine, task, 1);
        return;
    }
    show(engine);
    int64_t rest_ms = PRESENCE_INTERVAL_MS +
                      (int64_t)(self->entries / ENTRIES_PER_MS + self->bytes / BYTES_PER_MS);
    forget_progress(self);
    if (engine->window.entries > 0)
        engine_post_after(engine, task,
                          rest_ms < SURVEY_REST_MS_MAX ? rest_ms : SURVEY_REST_MS_MAX);
}

static bool has_something_to_show(const struct engine *engine)
{
    if (engine->window.entries > 0 || *engine->survey.shown.text)
        return true;
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all)
        if (is_worth_a_row(engine, partition))
            return true;
    return false;
}

void survey_soon(struct engine *engine)
{
    struct task *task = &engine->survey.task;
    task->run = go_on;
    if (engine->journal && !task_is_waiting(task) && has_something_to_show(engine))
        engine_post_after(engine, task, PRESENCE_INTERVAL_MS);
}

void survey_done(struct survey *survey)
{
    task_cancel(&survey->task);
    forget_progress(survey);
}
