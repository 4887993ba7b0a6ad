#include "worker/core/fanout.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/budget.h"

/* So many elements of a record are ready at once. The next ones join the end of the queue, so a
 * long list takes turns with the other records of its partition. */
#define READY_ELEMENTS 4
/* A fan-out, and the ticket of an element, each take the memory of this many ledger entries. */
#define WEIGHT_IN_ENTRIES 10
/* A decoded record may take forty times its bytes. Beyond this many bytes, elements go to the front
 * of the queue, so that lists are finished before more are decoded. */
#define DECODED_BYTES (4 * MIB)
#define PROGRESS_VERSION 1

struct decoded_list *decoded_list_hold(struct decoded_list *list)
{
    if (list)
        list->holders++;
    return list;
}

void decoded_list_release(struct decoded_list *list)
{
    if (!list || --list->holders > 0)
        return;
    bound_record_done(&list->record);
    generation_release(list->generation);
    free(list);
}

static struct slice bytes_of(const int64_t *offset)
{
    return (struct slice){ (const char *)offset, sizeof *offset };
}

static struct ledger_entry *parent_entry(const struct fanout *self)
{
    return ledger_find(&self->partition->ledger, self->offset);
}

static size_t count_unopened(const struct fanout *self)
{
    return self->left_count - self->left_opened + self->count - self->next;
}

static void count_decoded_bytes(struct fanout *self, size_t bytes)
{
    self->partition->window->decoded_bytes += bytes - self->decoded_bytes;
    self->decoded_bytes = bytes;
}

static void drop_decoded(struct fanout *self)
{
    count_decoded_bytes(self, 0);
    decoded_list_release(TAKE(self->decoded));
}

static void fanout_free(struct fanout *self)
{
    map_remove(&self->partition->fanouts, bytes_of(&self->offset));
    budget_count_entries(self->partition, -WEIGHT_IN_ENTRIES);
    link_remove(&self->in_stirred);
    drop_decoded(self);
    free(self->run_id);
    free(self->pointer);
    free(self->left);
    free(self->progress_field);
    free(self->record);
    free(self);
}

struct fanout *fanout_of(const struct partition *partition, const struct ledger_entry *entry)
{
    return entry->awaits_elements ? map_get(&partition->fanouts, bytes_of(&entry->offset)) : NULL;
}

struct ticket *fanout_first_open(const struct fanout *self)
{
    return LIST_FIRST(&self->open, struct ticket, in_fanout);
}

void fanout_stir(struct fanout *self)
{
    if (!self->in_stirred.list && !partition_is_removed(self->partition))
        list_append(&self->partition->window->stirred_fanouts, &self->in_stirred);
}

/* What one owner of the partition tells the next. */

static bool add_left(struct json *left, size_t index, int64_t attempts)
{
    struct json *pair = json_append(left, json_new_array());
    json_append(pair, json_new_integer((int64_t)index));
    json_append(pair, json_new_integer(attempts));
    return attempts > 0;
}

char *fanout_print_progress(const struct fanout *self)
{
    AUTO_JSON struct json *progress = json_new_object();
    json_put_integer(progress, "version", PROGRESS_VERSION);
    json_put_string(progress, "list", self->pointer);
    json_put_integer(progress, "count", (int64_t)self->count);
    json_put_integer(progress, "next", (int64_t)self->next);
    struct json *left = json_add(progress, "left", json_new_array());
    bool has_news = self->open.count + count_unopened(self) < self->count;
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout)
        has_news |= add_left(left, element->index, element->past.attempts);
    for (size_t i = self->left_opened; i < self->left_count; i++)
        has_news |= add_left(left, self->left[i].index, self->left[i].attempts);
    AUTO_FREE char *text = json_print(progress, JSON_COMPACT);
    return has_news ? string_format(KEPT_FINISHED " %s", text) : NULL;
}

/* Ignores progress that is damaged, or that another policy has made in another list. */
static void inherit_progress(struct fanout *self)
{
    const char *value =
        map_get(&self->partition->handover.kept.fields, slice_of(self->progress_field));
    const char *text = value ? text_after(value, KEPT_FINISHED " ") : NULL;
    AUTO_JSON struct json *progress = NULL;
    if (!text || json_parse(slice_of(text), &progress, &(struct error){ 0 }) < 0)
        return;
    int64_t next = json_integer(json_get(progress, "next"), -1);
    const struct json *pairs = json_get(progress, "left");
    if (json_integer(json_get(progress, "version"), 0) != PROGRESS_VERSION ||
        !text_equal(json_get_string(progress, "list"), self->pointer) ||
        json_integer(json_get(progress, "count"), 0) != (int64_t)self->count || next < 0 ||
        next > (int64_t)self->count || json_type(pairs) != JSON_ARRAY)
        return;

    AUTO_FREE struct left_element *left = memory_zeroed(json_count(pairs) + 1, sizeof *left);
    size_t count = 0;
    int64_t least = 0;
    JSON_FOR_EACH(pair, pairs) {
        int64_t index = json_integer(json_first(pair), -1);
        int64_t attempts = json_integer(json_at(pair, "/1"), -1);
        if (index < least || index >= next || attempts < 0)
            return;
        left[count++] = (struct left_element){ (size_t)index, attempts };
        least = index + 1;
    }
    self->left = TAKE(left);
    self->left_count = count;
    self->next = (size_t)next;
}

void fanout_begin(struct ticket *parent, struct fanout terms)
{
    struct fanout *self = NEW(struct fanout);
    const struct kafka_record named = ticket_handover_record(parent);
    *self = terms;
    self->partition = parent->partition;
    self->offset = parent->offset;
    self->progress_field = kept_name_progress(&named);
    inherit_progress(self);
    map_put(&self->partition->fanouts, bytes_of(&self->offset), self);
    budget_count_entries(self->partition, WEIGHT_IN_ENTRIES);
    ticket_await_elements(parent);
    fanout_stir(self);
}

/* Opening elements. */

/* Of the open elements of one record. */
struct element_counts {
    size_t ready;
    size_t waiting; /* For anything, so with those that are ready. */
};

static bool is_waiting(const struct ticket *element)
{
    return !element->is_out || element->waiter;
}

static struct element_counts count_elements(const struct fanout *self)
{
    struct element_counts counts = { 0 };
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout) {
        counts.ready += element->in_ready.list == &self->partition->ready;
        counts.waiting += is_waiting(element);
    }
    return counts;
}

/* `once` parks nothing and prints in order, so there the later results pile up behind the first. */
static bool may_open(const struct fanout *self, struct element_counts counts)
{
    const struct partition *partition = self->partition;
    bool is_crowded = partition->open_elements >= PARTITION_ELEMENTS_MAX;
    if (is_crowded && !partition->window->parks &&
        ledger_next(&partition->ledger, NULL)->offset != self->offset)
        return false;
    return partition->state == PARTITION_ACTIVE && count_unopened(self) > 0 &&
           self->open.count < OPEN_ELEMENTS_MAX && counts.ready < READY_ELEMENTS &&
           counts.waiting < (is_crowded ? READY_ELEMENTS : WAITING_ELEMENTS_MAX);
}

static void lend_record(struct ticket *element, const struct ticket *parent)
{
    struct partition *partition = element->partition;
    ticket_refill(element, parent->record, parent->arrived_us);
    if (element->in_ready.list == &partition->ready &&
        partition->window->decoded_bytes > DECODED_BYTES)
        list_insert_after(&partition->ready, NULL, &element->in_ready);
}

/* Gives false if an earlier owner has finished the element. */
static bool open_next(struct fanout *self, const struct ticket *parent)
{
    struct partition *partition = self->partition;
    struct left_element next = self->left_opened < self->left_count
                                   ? self->left[self->left_opened++]
                                   : (struct left_element){ .index = self->next++ };
    const struct kafka_record named = ticket_handover_record(parent);
    struct past past = handover_consult_element(&partition->handover, &named, next.index);
    if (past.is_finished)
        return false;
    past.is_watched |= self->is_watched;
    past.attempts = next.attempts > past.attempts ? next.attempts : past.attempts;

    struct ticket *element = ticket_add_element(partition, past);
    element->fanout = self;
    element->index = next.index;
    element->run_id = element_name(self->run_id, next.index);
    list_append(&self->open, &element->in_fanout);
    partition->open_elements++;
    budget_count_entries(partition, WEIGHT_IN_ENTRIES);
    lend_record(element, parent);
    return true;
}

void fanout_forget_element(struct ticket *element)
{
    link_remove(&element->in_fanout);
    element->partition->open_elements--;
    budget_count_entries(element->partition, -WEIGHT_IN_ENTRIES);
    fanout_stir(element->fanout);
}

static bool lacks_record(const struct ticket *element)
{
    return !element->record && (element->may_be_cancelled || !ticket_entry(element)->is_parked);
}

/* If the parent was shed, this has it fetched again, which stirs the fan-out once more. */
static void serve_elements(struct fanout *self)
{
    bool needs_record = may_open(self, count_elements(self));
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout)
        needs_record = needs_record || lacks_record(element);
    const struct ticket *parent =
        needs_record ? partition_want(self->partition, parent_entry(self)) : NULL;
    if (!parent || !parent->record)
        return;
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout)
        if (lacks_record(element))
            lend_record(element, parent);
    for (struct element_counts counts = count_elements(self); may_open(self, counts);)
        if (open_next(self, parent))
            counts = count_elements(self);
}

/* The parent. */

/* The parent is said to wait for what its last waiting element does, and its record is charged as
 * the most active of its elements is. */
static void follow_elements(struct fanout *self)
{
    const struct ticket *last_waiting = NULL;
    enum charge charge = CHARGE_NONE;
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout) {
        last_waiting = is_waiting(element) ? element : last_waiting;
        if (element->record && charge != CHARGE_ACTIVE)
            charge = element->charge == CHARGE_WAITING ? CHARGE_WAITING : CHARGE_ACTIVE;
    }
    struct ledger_entry *entry = parent_entry(self);
    enum wait wait = count_unopened(self) > 0 ? WAIT_SLOT : WAIT_NOTHING;
    ledger_set_wait(&self->partition->ledger, entry,
                    last_waiting ? ticket_entry(last_waiting)->wait : wait);

    struct ticket *parent = entry->has_ticket ? entry->ticket : NULL;
    if (!parent || !parent->record)
        return;
    count_decoded_bytes(self, charge == CHARGE_ACTIVE ? parent->bytes : 0);
    if (charge == CHARGE_NONE) {
        drop_decoded(self);
        ticket_keep_or_shed(parent);
    } else {
        budget_charge(parent, charge);
    }
}

/* The last element had the parent's record until it ended, so the parent still has its ticket. */
struct ticket *fanouts_review(struct window *window)
{
    for (struct fanout *self;
         (self = LIST_FIRST(&window->stirred_fanouts, struct fanout, in_stirred));) {
        serve_elements(self);
        if (self->open.count + count_unopened(self) == 0) {
            struct ticket *parent = parent_entry(self)->ticket;
            ticket_take_now(parent);
            return parent;
        }
        follow_elements(self);
        link_remove(&self->in_stirred);
        partition_note_change(self->partition);
    }
    return NULL;
}

/* may_open() may have kept a record back until it is the oldest. */
void fanouts_note_finish(const struct partition *partition)
{
    if (partition->fanouts.count == 0 || partition->window->parks)
        return;
    const struct ledger_entry *oldest = ledger_next(&partition->ledger, NULL);
    if (oldest && oldest->awaits_elements)
        fanout_stir(fanout_of(partition, oldest));
}

void fanouts_count_waits(const struct partition *partition, int64_t waits[WAIT_COUNT])
{
    MAP_FOR_EACH(self, &partition->fanouts, struct fanout)
        waits[parent_entry(self)->wait] += (int64_t)count_unopened(self) - 1;
}

/* The end of a record or a partition. */

void fanout_end(struct fanout *self)
{
    LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout) {
        ticket_take_now(element);
        ticket_finish(element);
    }
    parent_entry(self)->awaits_elements = false;
    fanout_free(self);
}

void fanouts_abandon(struct partition *partition)
{
    MAP_FOR_EACH(self, &partition->fanouts, struct fanout) {
        link_remove(&self->in_stirred);
        drop_decoded(self);
        LIST_FOR_EACH(element, &self->open, struct ticket, in_fanout)
            if (element->is_out && !self->record)
                self->record = TAKE(parent_entry(self)->ticket->record);
    }
}

void fanouts_done(struct partition *partition)
{
    MAP_FOR_EACH(self, &partition->fanouts, struct fanout)
        fanout_free(self);
}
