#include "worker/redis/journal.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "shared/record/presence.h"
#include "shared/record/pulse.h"
#include "shared/record/waits.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/output_contract.h"
#include "worker/core/fanout.h"
#include "worker/core/kept.h"

#define HANDOVER_LIFETIME_MS "2592000000" /* 30 days */
/* Redis may have missed or lost a contract, so one that is in use is written again this often. */
#define CONTRACT_REPEAT_MS 10000
/* Notes of many scattered records are long, and Redis writes each version to its disk. */
#define NOTES_BYTES_PER_MS 200

EMBED_TEXT(journal_script, "worker/redis/journal.lua");

struct journal {
    struct loop *loop;
    struct pipeline *pipeline;
    const char *fleet;
    struct token name;
    struct list calls;
    size_t backlog;
    bool is_unreachable;
    int64_t unreachable_ms; /* Since when, on the monotonic clock. */
    struct task *on_progress;
    struct map contracts; /* By the address of a unit, the time at which to write it again. */
};

struct call {
    struct link link;
    struct journal *journal;
    bool is_counted;
    struct task *done;
    struct partition *taken; /* Set by journal_take(). */
    int64_t committed;
    bool *is_written;    /* May be NULL. */
    int64_t patience_ms; /* Set by journal_look(). */
    /* If set, it is given the partition, unless that is gone by the time of the answer. */
    void (*on_answer)(struct partition *partition, const struct redis_reply *reply);
    struct window *window;
    char *topic;
    int32_t number;
};

static void call_free(struct call *call)
{
    link_remove(&call->link);
    free(call->topic);
    free(call);
}

int journal_open(struct loop *loop, const struct redis_address *address, const char *fleet,
                 struct journal **ret_journal, struct error *err)
{
    const struct pipeline_options options = {
        loop, address, journal_script, "Until it is back, a rebalance may repeat finished runs"
    };
    struct pipeline *pipeline = NULL;
    if (pipeline_open(&options, &pipeline, err) < 0)
        return -1;
    *ret_journal = NEW(struct journal);
    **ret_journal = (struct journal){ loop, pipeline, fleet, .name = token_new() };
    return 0;
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    pipeline_free(journal->pipeline);
    LIST_FOR_EACH(call, &journal->calls, struct call, link)
        call_free(call);
    map_clear(&journal->contracts, free);
    free(journal);
}

size_t journal_backlog(const struct journal *journal)
{
    return journal->backlog;
}

void journal_notify(struct journal *journal, struct task *task)
{
    journal->on_progress = task;
}

/* Gives false unless the field at `index` tells of a kept record. */
static bool add_kept(struct kept *kept, const struct redis_reply *fields, size_t index,
                     bool takes_finished)
{
    const char *value = redis_reply_text(fields, index + 1);
    return (!takes_finished && text_after(value, KEPT_FINISHED)) ||
           kept_add(kept, redis_reply_text(fields, index), value);
}

static void add_all_kept(struct kept *kept, const struct redis_reply *fields, bool takes_finished)
{
    for (size_t i = 0; fields && i + 1 < fields->count; i += 2)
        add_kept(kept, fields, i, takes_finished);
}

/* The reply begins with the position, whose offset stands in for one that Kafka has expired. */
static void inherit(struct partition *taken, const struct redis_reply *fields, int64_t committed)
{
    for (size_t i = 0; i + 1 < fields->count; i += 2) {
        const char *name = redis_reply_text(fields, i);
        struct slice value = buffer_slice(&fields->items[i + 1]);
        /* Whoever has moved the group's offset back wants finished records to run again. */
        bool is_reset = committed >= 0 && committed < taken->recalled_offset;
        if (add_kept(&taken->handover.kept, fields, i, !is_reset))
            continue;
        if (text_equal(name, "position"))
            taken->recalled_offset = position_parse(value, &taken->check.position);
        else if (text_equal(name, "holder"))
            taken->handover.suspects = taken->handover.watched_ends = taken->window->size;
        else if (text_equal(name, "notes"))
            handover_take_notes(&taken->handover, value,
                                committed < 0 ? taken->recalled_offset : committed);
        else if (isdigit((unsigned char)*name))
            handover_take_deaths(&taken->handover, name, redis_reply_integer(fields, i + 1));
        taken->has_notes |= text_equal(name, "notes");
    }
}

/* Records that have yet to come go by what was inherited, so a first answer takes its place. */
static void review_kept(struct partition *partition, const struct redis_reply *fields)
{
    struct kept *inherited = &partition->handover.kept;
    if (inherited->is_unknown)
        add_all_kept(inherited, fields, false);
    inherited->is_unknown = false;

    DONE(kept_done) struct kept present = { 0 };
    add_all_kept(&present, fields, true);
    partition_review_kept(partition, &present);
    kept_refresh(inherited, &present);
}

static void note_answer(void *context, struct redis_reply *reply)
{
    struct journal *journal = context;
    if (!reply && !journal->is_unreachable)
        journal->unreachable_ms = clock_monotonic_ms();
    journal->is_unreachable = !reply;
}

static void on_reply(void *context, struct redis_reply *reply)
{
    struct call *call = context;
    struct journal *journal = call->journal;
    note_answer(journal, reply);
    if (call->is_written)
        *call->is_written = reply != NULL;
    if (call->taken) {
        call->taken->awaits_handover = false;
        call->taken->handover.kept.is_unknown = !reply;
    }
    if (call->taken && reply)
        inherit(call->taken, reply, call->committed);
    struct partition *partition =
        call->on_answer ? window_find(call->window, call->topic, call->number) : NULL;
    if (partition && (reply || clock_monotonic_ms() - journal->unreachable_ms >= call->patience_ms))
        call->on_answer(partition, reply);
    journal->backlog -= call->is_counted;
    loop_post(journal->loop, call->is_counted ? journal->on_progress : call->done);
    call_free(call);
}

static void ask(struct call details, const struct partition *partition, const char *action,
                const char *first, const char *second)
{
    struct journal *journal = details.journal;
    struct call *call = NEW(struct call);
    *call = details;
    call->window = partition->window;
    call->topic = string_copy(partition->topic);
    call->number = partition->number;
    list_append(&journal->calls, &call->link);
    journal->backlog += call->is_counted;

    struct digits number = text_of_integer(partition->number);
    AUTO_FREE char *key = handover_key(journal->fleet, partition->topic, number.text);
    AUTO_FREE char *positions = positions_key(journal->fleet, partition->topic);
    pipeline_send(journal->pipeline,
                  REDIS_WORDS("EVALSHA", pipeline_script(journal->pipeline), "2", key, positions,
                              action, HANDOVER_LIFETIME_MS, first, second, number.text,
                              text_of_integer(partition->taken_ms).text),
                  on_reply, call);
}

void journal_take(struct journal *journal, struct partition *partition, int64_t committed)
{
    const struct call call = {
        .journal = journal, .is_counted = true, .taken = partition, .committed = committed
    };
    partition->awaits_handover = true;
    partition->taken_ms = clock_unix_ms();
    ask(call, partition, "take", text_of_integer(committed).text, journal->name.text);
}

/* The last owner's notes stay until a record has confirmed them, as nothing better is known. */
static bool may_replace_notes(const struct partition *partition)
{
    return !partition->handover.notes || partition->handover.is_confirmed;
}

static void on_notes_written(struct partition *partition, const struct redis_reply *reply)
{
    partition->has_stale_notes &= reply == NULL;
}

static void write_notes(struct journal *journal, struct partition *partition,
                        const struct json *notes)
{
    AUTO_FREE char *text = notes ? json_print(notes, JSON_COMPACT) : string_copy("");
    const struct call call = { .journal = journal,
                               .is_counted = true,
                               .on_answer = on_notes_written };
    ask(call, partition, "set", "notes", text);
    partition->has_notes = notes != NULL;
}

static void write_pending_if_due(struct journal *journal, struct partition *partition,
                                 int64_t committed)
{
    if (json_integer(json_get(partition->pending_notes, "base"), INT64_MAX) > committed)
        return;
    AUTO_JSON struct json *notes = TAKE(partition->pending_notes);
    write_notes(journal, partition, notes);
}

/* Notes that are ahead of the committed offset would be ignored, so new ones wait for the
 * commit. */
bool journal_note(struct journal *journal, struct partition *partition, int64_t committed)
{
    write_pending_if_due(journal, partition, committed);
    if (partition->pending_notes || !partition->has_news || !may_replace_notes(partition))
        return partition->pending_notes != NULL;

    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < partition->notes_due_ms)
        return true;

    partition->pending_notes = partition_write_notes(partition);
    struct slice spans = slice_of(json_get_string(partition->pending_notes, "spans"));
    partition->notes_due_ms = now_ms + (int64_t)(spans.size / NOTES_BYTES_PER_MS);
    bool are_void = !partition->pending_notes && partition->has_notes;
    if (are_void && committed >= partition_commit_offset(partition))
        write_notes(journal, partition, NULL);
    write_pending_if_due(journal, partition, committed);
    partition->has_news = are_void && partition->has_notes;
    return partition->pending_notes || partition->has_news;
}

void journal_leave(struct journal *journal, struct partition *partition)
{
    AUTO_JSON struct json *notes = partition_write_notes(partition);
    if (may_replace_notes(partition))
        write_notes(journal, partition, notes);
    const struct call call = { .journal = journal, .is_counted = true };
    MAP_FOR_EACH(fanout, &partition->fanouts, struct fanout) {
        AUTO_FREE char *progress = fanout_print_progress(fanout);
        if (progress)
            ask(call, partition, "set", fanout->progress_field, progress);
    }
    ask(call, partition, "leave", journal->name.text, "");
}

/* A position in a changed log would vouch for the notes of the old one, so those go first. */
void journal_note_position(struct journal *journal, struct partition *partition)
{
    if (partition->has_stale_notes)
        write_notes(journal, partition, NULL);
    partition->noted_end = partition->check.position.end;
    partition->noted_offset = partition_commit_offset(partition);
    AUTO_FREE char *text = position_print(&partition->check.position, partition->noted_offset);
    ask((struct call){ .journal = journal, .is_counted = true }, partition, "position", text,
        journal->name.text);
}

struct journal_entry journal_entry_of(const struct ticket *ticket, int64_t lease_ms)
{
    const struct kafka_record record = ticket_handover_record(ticket);
    return (struct journal_entry){
        .lease_ms = lease_ms,
        .topic = string_copy(ticket->partition->topic),
        .partition = ticket->partition->number,
        .record_field = kept_name(KEPT_RECORD, &record, ticket_element(ticket)),
        .tried_field = kept_name(KEPT_TRIED, &record, ticket_element(ticket)),
        .key_field =
            record.key.size > 0 ? kept_name(KEPT_KEY, &record, ticket_element(ticket)) : NULL,
    };
}

void journal_entry_done(struct journal_entry *entry)
{
    free(entry->topic);
    free(entry->record_field);
    free(entry->tried_field);
    free(entry->key_field);
}

void journal_keep(struct journal *journal, struct journal_entry *entry, struct task *done)
{
    struct call *call = NEW(struct call);
    *call = (struct call){ .journal = journal, .done = done, .is_written = &entry->is_written };
    list_append(&journal->calls, &call->link);

    AUTO_FREE char *key =
        handover_key(journal->fleet, entry->topic, text_of_integer(entry->partition).text);
    pipeline_send(journal->pipeline,
                  REDIS_WORDS("EVALSHA", pipeline_script(journal->pipeline), "1", key, "keep",
                              HANDOVER_LIFETIME_MS, text_of_integer(entry->lease_ms).text,
                              entry->key_field ? entry->key_field : "", entry->record_field,
                              entry->is_finished ? KEPT_FINISHED : "", entry->tried_field,
                              text_of_integer(entry->attempts).text),
                  on_reply, call);
}

void journal_lease_key(struct journal *journal, const struct ticket *ticket, int64_t lease_ms,
                       bool *ret_is_written, struct task *done)
{
    const struct kafka_record record = ticket_handover_record(ticket);
    AUTO_FREE char *field = kept_name(KEPT_KEY, &record, ticket_element(ticket));
    struct call call = { .journal = journal, .done = done };
    call.is_written = ret_is_written;
    ask(call, ticket->partition, "lease", text_of_integer(lease_ms).text, field);
}

void journal_look(struct journal *journal, const struct partition *partition, int64_t patience_ms,
                  struct task *done)
{
    const struct call call = {
        .journal = journal, .done = done, .patience_ms = patience_ms, .on_answer = review_kept
    };
    ask(call, partition, "look", "", "");
}

void journal_count_deaths(struct journal *journal, const struct ticket *ticket, int64_t deaths,
                          struct task *done)
{
    const struct kafka_record record = ticket_handover_record(ticket);
    AUTO_FREE char *mark = handover_mark(&record, ticket_element(ticket));
    AUTO_FREE char *count = deaths > 0 ? string_format("%" PRId64, deaths) : string_copy("");
    ask((struct call){ .journal = journal, .done = done }, ticket->partition, "set", mark, count);
}

void journal_forget_elements(struct journal *journal, const struct ticket *parent)
{
    const struct kafka_record record = ticket_handover_record(parent);
    AUTO_FREE char *mark = handover_mark(&record, WHOLE_RECORD);
    ask((struct call){ .journal = journal }, parent->partition, "forget", mark, "");
}

static void show(struct journal *journal, const char *index, int lifetime_ms,
                 const struct json *value)
{
    AUTO_FREE char *key = indexed_worker_key(index, journal->name.text);
    AUTO_FREE char *text = value ? json_print(value, JSON_COMPACT) : string_copy("");
    pipeline_send(journal->pipeline,
                  REDIS_WORDS("EVALSHA", pipeline_script(journal->pipeline), "2", key, index,
                              "show", text_of_integer(lifetime_ms).text, text),
                  note_answer, journal);
}

void journal_show_runs(struct journal *journal, const struct json *runs)
{
    AUTO_FREE char *index = presence_index_key(journal->fleet);
    show(journal, index, PRESENCE_LIFETIME_MS, runs);
}

void journal_show_waits(struct journal *journal, const struct json *waits)
{
    AUTO_FREE char *index = waits_index_key(journal->fleet);
    show(journal, index, WAITS_LIFETIME_MS, waits);
}

void journal_show_pulse(struct journal *journal, const struct json *pulse)
{
    AUTO_FREE char *index = pulse_index_key(journal->fleet);
    show(journal, index, PULSE_LIFETIME_MS, pulse);
}

bool journal_is_reachable(const struct journal *journal)
{
    return !journal->is_unreachable;
}

void journal_forget_contracts(struct journal *journal)
{
    map_clear(&journal->contracts, free);
}

void journal_show_contract(struct journal *journal, const struct unit *unit, int64_t lifetime_ms)
{
    uintptr_t address = (uintptr_t)unit;
    struct slice name = { (const char *)&address, sizeof address };
    int64_t *due_ms = map_get(&journal->contracts, name);
    if (!due_ms)
        map_put(&journal->contracts, name, due_ms = NEW(int64_t));
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < *due_ms)
        return;
    *due_ms = now_ms + CONTRACT_REPEAT_MS;

    AUTO_JSON struct json *described = unit_describe(unit);
    AUTO_FREE char *key = output_contract_key(journal->fleet, described);
    AUTO_FREE char *text = output_contract_print(unit);
    struct digits lifetime = text_of_integer(lifetime_ms);
    pipeline_send(journal->pipeline, REDIS_WORDS("SET", key, text, "PX", lifetime.text), NULL,
                  NULL);
}
