#include "producer/client/cancel/by_filter.h"

#include <stdlib.h>
#include <string.h>

#include "producer/client/cancel/backlog.h"
#include "producer/client/cancel/recall.h"
#include "producer/client/runs/verdict_wait.h"
#include "shared/base/text.h"
#include "shared/record/control.h"
#include "shared/record/parent.h"
#include "shared/store/keys.h"

struct target {
    struct link link;
    char *run_id, *topic, *unit_id;
    char *parent_id; /* NULL unless it is an element. */
    const char *state;
    bool is_covered; /* An earlier cancellation stops it. */
};

struct cancel_work {
    const struct fleet *fleet;
    const struct selection *selection;
    const struct cancel_filter_options *options;
    struct kafka_options kafka;
    struct canceller canceller;
    struct verdict_wait wait;
    struct recall recall;
    struct map running; /* Has a key for each run id that a worker shows as running. */

    struct list targets; /* In the order of their topics, which workers follow too. */
    struct map by_run;   /* The same, by run_key(). */
    size_t uncovered;
    size_t cancelled, left_out;
};

static void target_free(void *value)
{
    struct target *target = value;
    free(target->run_id);
    free(target->topic);
    free(target->unit_id);
    free(target->parent_id);
    free(target);
}

static void cancel_work_done(struct cancel_work *self)
{
    map_clear(&self->by_run, target_free);
    map_done(&self->running);
    recall_done(&self->recall);
    verdict_wait_done(&self->wait);
    canceller_done(&self->canceller);
    kafka_options_done(&self->kafka);
}

/* Finding the runs. */

static void note_running(struct cancel_work *self, const char *list)
{
    static const char *const states[] = { "running", "finishing", NULL };
    AUTO_JSON struct json *shown = NULL;
    json_parse_data(slice_of(list), &shown, &(struct error){ 0 });
    JSON_FOR_EACH(run, json_get(shown, "runs")) {
        const char *state = json_get_string(run, "state");
        if (state && text_choice(state, states) >= 0)
            map_put(&self->running, slice_of(json_get_string(run, "run_id")), self);
    }
}

static int ask_workers(struct cancel_work *self, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_FREE char *index = presence_index_key(self->fleet->name);
    DONE(redis_reply_done) struct redis_reply keys = { 0 };
    if (fleet_connect_redis(self->fleet, REDIS_FOR_RECEIPTS, &redis, err) < 0 ||
        redis_call(redis, REDIS_WORDS("ZRANGE", index, "0", "-1"), &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++) {
        DONE(redis_reply_done) struct redis_reply list = { 0 };
        if (redis_call(redis, REDIS_WORDS("GET", redis_reply_text(&keys, i)), &list, err) < 0)
            return -1;
        note_running(self, redis_reply_text(&list, 0));
    }
    return 0;
}

/* Redis is needed only to choose by state, so that a cancellation works while Redis is away. */
static int find_running(struct cancel_work *self, struct error *err)
{
    if (ask_workers(self, err) == 0)
        return 0;
    if (self->selection->filter.statuses.count > 0)
        return -1;
    fleet_notice(self->fleet, NOTICE_WARNING, "%s. A run that is under way will show as queued",
                 err->message);
    return 0;
}

static int note_cancellation(const struct kafka_record *record, void *recall, struct error *err)
{
    (void)err;
    recall_add(recall, record->value);
    return 0;
}

static struct target *add_target(struct cancel_work *self, const char *key, const struct json *run)
{
    const struct json *element = json_first(json_get(run, "elements"));
    struct target *target = NEW(struct target);
    *target = (struct target){
        .run_id = string_copy(json_get_string(run, "run_id")),
        .topic = string_copy(record_origin_topic(run)),
        .unit_id = string_copy(record_unit_id(element ? element : run)),
        .parent_id = string_copy(record_parent_id(run)),
        .is_covered = true,
    };
    map_put(&self->by_run, slice_of(key), target);
    list_append(&self->targets, &target->link);
    return target;
}

static const char *state_of(const struct cancel_work *self, const struct json *run)
{
    bool is_running = map_get(&self->running, slice_of(json_get_string(run, "run_id")));
    JSON_FOR_EACH(element, json_get(run, "elements"))
        is_running |= text_equal(state_of(self, element), "running");
    return is_running                                  ? "running"
           : json_is_true(json_get(run, "is_delayed")) ? "delayed"
                                                       : "queued";
}

static bool matches(const struct cancel_work *self, const struct json *run)
{
    return selection_admits(self->selection, run) &&
           filter_admits_status(&self->selection->filter, state_of(self, run));
}

static void choose(struct cancel_work *self, const struct json *run,
                   const struct kafka_record *record)
{
    const char *run_id = json_get_string(run, "run_id"), *topic = record_origin_topic(run);
    const char *parent_id = record_parent_id(run);
    AUTO_FREE char *key = run_key(topic, run_id);
    struct target *target = map_get(&self->by_run, slice_of(key));
    bool is_covered = recall_covers(&self->recall, topic, run_id, record) ||
                      (parent_id && recall_covers(&self->recall, topic, parent_id, record));
    if (!target && !is_covered && self->uncovered >= CANCELS_MAX) {
        self->left_out++;
        return;
    }
    target = target ? target : add_target(self, key, run);
    target->state = state_of(self, run);
    self->uncovered += target->is_covered && !is_covered;
    target->is_covered &= is_covered;
}

/* Whether no element of the record has ended, and all match, and none is chosen by its own id. */
static bool matches_as_whole(const struct cancel_work *self, const struct json *elements)
{
    JSON_FOR_EACH(element, elements)
        if (!matches(self, element) ||
            selection_names(self->selection, json_get_string(element, "run_id")))
            return false;
    return json_count(elements) == parent_from_json(json_first(elements)).count;
}

/* Where it can, one cancellation of a record stands for those of all its elements. That spares the
 * workers' memory, and ends the record's delay. */
static void consider(const struct json *run, const struct kafka_record *record, void *context)
{
    struct cancel_work *self = context;
    const struct json *elements = json_get(run, "elements");
    if (elements ? matches_as_whole(self, elements) : matches(self, run)) {
        choose(self, run, record);
        return;
    }
    JSON_FOR_EACH(element, elements)
        if (matches(self, element))
            choose(self, element, record);
}

static void pin(const struct json *run, const struct kafka_record *record, void *recall)
{
    recall_pin(recall, json_get_string(run, "run_id"), record);
    if (record_parent_id(run))
        recall_pin(recall, record_parent_id(run), record);
    JSON_FOR_EACH(element, json_get(run, "elements"))
        recall_pin(recall, json_get_string(element, "run_id"), record);
}

static struct json *cancellation_of(const struct cancel_work *self, const struct target *target)
{
    struct json *cancel = control_new(CONTROL_CANCEL, target->run_id, self->fleet->operator_name);
    json_put_string(cancel, "topic", target->topic);
    json_put_string(cancel, "reason", self->options->reason);
    return cancel;
}

static size_t size_of(const struct json *cancel)
{
    AUTO_FREE char *text = json_print(cancel, JSON_COMPACT);
    return strlen(text);
}

/* Which cancellations are spent shows only in the backlog of every topic, so that is read only if
 * room is short. */
static int make_room(struct cancel_work *self, struct error *err)
{
    size_t bytes = 0;
    LIST_FOR_EACH(target, &self->targets, struct target, link) {
        AUTO_JSON struct json *cancel = target->is_covered ? NULL : cancellation_of(self, target);
        bytes += cancel ? size_of(cancel) : 0;
    }
    if (recall_has_room(&self->recall, self->uncovered, bytes) || self->recall.bytes == 0)
        return 0;
    const struct backlog_query query = { self->fleet, &self->kafka, self->options->policies,
                                         .take = pin, .context = &self->recall };
    if (backlog_visit(&query, err) < 0)
        return -1;
    recall_drop_spent(&self->recall);
    return 0;
}

static int find_targets(struct cancel_work *self, struct error *err)
{
    const struct backlog_query query = {
        self->fleet, &self->kafka, self->options->policies, self->selection->topic, consider, self,
    };
    if (kafka_read_all(&self->kafka, fleet_topic(self->fleet, TOPIC_CONTROL).text,
                       note_cancellation, &self->recall, err) < 0 ||
        find_running(self, err) < 0 || backlog_visit(&query, err) < 0)
        return -1;
    return make_room(self, err);
}

/* Cancelling them. */

/* `cancel` is NULL unless it was sent just now. */
static void report(struct cancel_work *self, const struct target *target, const struct json *cancel)
{
    self->cancelled++;
    verdict_wait_add(&self->wait, target->topic, target->run_id, NULL);
    if (self->wait.trail)
        return;
    AUTO_JSON struct json *row = json_new_object();
    json_put_string(row, "run_id", target->run_id);
    json_put_string(row, "topic", target->topic);
    json_put_string(row, "unit_id", target->unit_id);
    json_put_string(row, "state", target->state);
    json_put_string(row, "cancel_asked_at", json_get_string(cancel, "time"));
    self->options->take(row, self->options->context);
}

static int send_batch(struct cancel_work *self, const struct json *batch, struct error *err)
{
    bool is_dry = self->options->is_dry;
    if (!is_dry && canceller_send(&self->canceller, batch, err) < 0)
        return -1;
    JSON_FOR_EACH(cancel, batch) {
        AUTO_FREE char *key =
            run_key(json_get_string(cancel, "topic"), json_get_string(cancel, "run_id"));
        report(self, map_get(&self->by_run, slice_of(key)), is_dry ? NULL : cancel);
    }
    return 0;
}

static int cancel_targets(struct cancel_work *self, struct error *err)
{
    AUTO_JSON struct json *batch = json_new_array();
    size_t count = 0, bytes = 0;
    LIST_FOR_EACH(target, &self->targets, struct target, link) {
        if (target->is_covered) {
            report(self, target, NULL);
            continue;
        }
        AUTO_JSON struct json *cancel = cancellation_of(self, target);
        bytes += size_of(cancel);
        if (!recall_has_room(&self->recall, ++count, bytes)) {
            self->left_out++;
            continue;
        }
        json_append(batch, TAKE(cancel));
        if (count % CANCELS_PER_BATCH > 0)
            continue;
        AUTO_JSON struct json *full = batch;
        batch = json_new_array();
        if (send_batch(self, full, err) < 0)
            return -1;
    }
    return json_first(batch) ? send_batch(self, batch, err) : 0;
}

/* Gives how many there are. */
static size_t report_unknown_ids(const struct cancel_work *self)
{
    DONE(map_done) struct map known = { 0 };
    LIST_FOR_EACH(target, &self->targets, struct target, link) {
        map_put(&known, slice_of(target->run_id), target);
        if (target->parent_id)
            map_put(&known, slice_of(target->parent_id), target);
    }
    size_t count = 0;
    MAP_FOR_EACH(run_id, &self->selection->run_ids, char) {
        if (map_get(&known, slice_of(run_id)))
            continue;
        count++;
        fleet_notice(self->fleet, NOTICE_ERROR,
                     "no request that matches and has no result yet has the run id %s", run_id);
    }
    return count;
}

static void summarise(const struct cancel_work *self)
{
    bool is_narrow = !self->selection->topic && self->options->policies->count == 0;
    fleet_notice(self->fleet, NOTICE_INFO, "%zu %s%s", self->cancelled,
                 self->options->is_dry ? "would be cancelled" : "cancelled",
                 is_narrow ? " on the fleet's own request topic; give the workers' --config to "
                             "search other topics too"
                           : "");
    if (self->left_out > 0)
        fleet_notice(self->fleet, NOTICE_ERROR,
                     "%zu more match and are NOT cancelled, as workers remember only so many "
                     "cancellations; give the command again once the others have their results",
                     self->left_out);
}

static int open_for_sending(struct cancel_work *self, struct error *err)
{
    if (canceller_open(self->fleet, &self->kafka, true, &self->canceller, err) < 0)
        return -1;
    return self->options->take_verdict
               ? verdict_wait_open(self->fleet, &self->kafka, &self->wait, err)
               : 0;
}

int cancel_selection(const struct fleet *fleet, const struct selection *selection,
                     const struct cancel_filter_options *options, size_t *ret_failed,
                     struct error *err)
{
    DONE(cancel_work_done) struct cancel_work self = { fleet, selection, .options = options };
    if (selection->filter.tenants.count > 0)
        return error_set(err, ERR_USAGE,
                         "--tenant narrows only a cancel by run ids alone; with filters, name the "
                         "tenant's --topic");
    if (selection_check(selection, err) < 0 ||
        audit_check_reason(options->reason, false, err) < 0 ||
        fleet->read_kafka_options(fleet, &self.kafka, err) < 0 ||
        (!options->is_dry && open_for_sending(&self, err) < 0) || find_targets(&self, err) < 0 ||
        audit_writer_end(&self.canceller.audit, cancel_targets(&self, err)) < 0)
        return -1;
    summarise(&self);
    *ret_failed = self.left_out + report_unknown_ids(&self);
    return self.wait.trail
               ? verdict_wait_finish(&self.wait, "cancelled", options->wait_ms,
                                     options->take_verdict, options->context, ret_failed, err)
               : 0;
}
