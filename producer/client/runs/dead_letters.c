#include "producer/client/runs/dead_letters.h"

#include <inttypes.h>
#include <stdlib.h>

#include "producer/client/audit/filter.h"
#include "producer/client/audit/writer.h"
#include "producer/client/fleet/copy_spread.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/control.h"
#include "shared/record/dead.h"
#include "shared/record/deferred.h"
#include "shared/record/parent.h"

struct letter_scan {
    const struct fleet *fleet;
    const struct dead_letter_options *options;
    const struct redrive_choice *choice;
    struct kafka_options kafka;
    struct map redriven; /* When each letter was redriven, by its name. */
    struct audit_writer audit;
    struct kafka_writer *writer;
    int32_t copy_spread;
    struct strings found; /* Those of the chosen run ids that have a letter. */
    size_t sent, failed;
};

static void letter_scan_done(struct letter_scan *scan)
{
    kafka_writer_free(scan->writer);
    audit_writer_done(&scan->audit);
    map_clear(&scan->redriven, free);
    strings_done(&scan->found);
    kafka_options_done(&scan->kafka);
}

static int note_redrive(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct letter_scan *scan = context;
    AUTO_JSON struct json *redrive = control_read(record->value, CONTROL_REDRIVE);
    const char *letter = json_get_string(redrive, "letter");
    if (letter)
        free(map_put(&scan->redriven, slice_of(letter),
                     string_copy(json_get_string(redrive, "time"))));
    return 0;
}

static int read_letters(struct letter_scan *scan, kafka_visitor *visit, struct error *err)
{
    if (kafka_read_all(&scan->kafka, fleet_topic(scan->fleet, TOPIC_CONTROL).text, note_redrive,
                       scan, err) < 0)
        return -1;
    return kafka_read_all(&scan->kafka, fleet_topic(scan->fleet, TOPIC_DEAD).text, visit, scan,
                          err);
}

/* Gives NULL for a record that is no dead letter, or is not from the chosen topic. */
static struct json *describe(const struct letter_scan *scan, const struct kafka_record *letter)
{
    AUTO_JSON struct json *row = dead_letter_describe(letter);
    if (!row) {
        fleet_notice(scan->fleet, NOTICE_WARNING, "offset %" PRId64 " of %s is not a dead letter",
                     letter->offset, letter->topic);
        return NULL;
    }
    const char *topic = scan->options->topic;
    if (topic && !text_equal(topic, json_string(json_at(row, "/source/topic"))))
        return NULL;
    AUTO_FREE char *name = dead_letter_name(letter);
    json_put_string(row, "redriven_at", map_get(&scan->redriven, slice_of(name)));
    return TAKE(row);
}

static int list_one(const struct kafka_record *letter, void *context, struct error *err)
{
    (void)err;
    struct letter_scan *scan = context;
    AUTO_JSON struct json *row = describe(scan, letter);
    if (row)
        scan->options->take(row, scan->options->context);
    return 0;
}

int dead_letters_list(const struct fleet *fleet, const struct dead_letter_options *options,
                      struct error *err)
{
    DONE(letter_scan_done)
    struct letter_scan scan = { fleet, .options = options };
    if (fleet->read_kafka_options(fleet, &scan.kafka, err) < 0)
        return -1;
    return read_letters(&scan, list_one, err);
}

static int send(struct letter_scan *scan, const struct kafka_record *record, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, fleet_topic(scan->fleet, TOPIC_DEFERRED).text);
    strings_add(&topics, fleet_topic(scan->fleet, TOPIC_CONTROL).text);
    if (!scan->writer && kafka_writer_open(&scan->kafka, &topics, &scan->writer, err) < 0)
        return -1;
    return kafka_writer_send_and_wait(scan->writer, record, &(int64_t){ 0 }, err);
}

static int audit(struct letter_scan *scan, const struct json *row, const char *name,
                 struct error *err)
{
    AUTO_JSON struct json *event = audit_operator_event(scan->fleet, "redriven");
    json_put_string(event, "run_id", json_get_string(row, "run_id"));
    json_put_string(event, "letter", name);
    const struct parent parent = parent_from_json(row);
    parent_describe(&parent, event);
    return scan->audit.writer ? audit_writer_record(&scan->audit, event, err) : 0;
}

/* The request goes before the note of it, so a crash in between repeats it, and never loses it. */
static int send_again(struct letter_scan *scan, const struct kafka_record *letter, struct json *row,
                      struct error *err)
{
    const char *run_id = json_get_string(row, "run_id");
    if (!text_equal(json_get_string(row, "content"), "whole"))
        return error_set(err, ERR_MALFORMED,
                         "the dead-letter topic was too small for its content; send it anew");

    AUTO_FREE char *name = dead_letter_name(letter);
    AUTO_FREE struct kafka_record *original = dead_letter_open(letter);
    AUTO_FREE struct kafka_record *whole =
        deferred_copy(original, fleet_topic(scan->fleet, TOPIC_DEFERRED).text, run_id, name);
    const struct parent parent = parent_from_json(row);
    AUTO_FREE struct kafka_record *request = parent_mark(whole, &parent);
    deferred_place(request, scan->copy_spread);
    AUTO_JSON struct json *note = control_new(CONTROL_REDRIVE, run_id, scan->fleet->operator_name);
    json_put_string(note, "letter", name);
    AUTO_FREE char *text = json_print(note, JSON_COMPACT);
    struct topic_name control = fleet_topic(scan->fleet, TOPIC_CONTROL);
    const struct kafka_record record = { control.text, .key = slice_of(run_id),
                                         .value = slice_of(text) };
    if (audit(scan, row, name, err) < 0 || send(scan, request, err) < 0 ||
        send(scan, &record, err) < 0)
        return -1;
    json_put_string(row, "redriven_at", json_get_string(note, "time"));
    return 0;
}

/* Gives whether the id, which may be NULL, is among the chosen ones. */
static bool note_found(struct letter_scan *scan, const char *run_id)
{
    if (!run_id || !strings_contain(&scan->choice->run_ids, run_id))
        return false;
    if (!strings_contain(&scan->found, run_id))
        strings_add(&scan->found, run_id);
    return true;
}

static bool is_chosen(struct letter_scan *scan, const struct kafka_record *letter,
                      const struct json *row)
{
    if (scan->choice->has_offset)
        return letter->offset == scan->choice->offset;
    if (json_get_string(row, "redriven_at"))
        return false;
    bool is_named = note_found(scan, json_get_string(row, "run_id"));
    bool is_parent_named = note_found(scan, record_parent_id(row));
    return is_named || is_parent_named || scan->choice->takes_all;
}

static int redrive_one(const struct kafka_record *letter, void *context, struct error *err)
{
    struct letter_scan *scan = context;
    AUTO_JSON struct json *row = describe(scan, letter);
    if (!row || !is_chosen(scan, letter, row))
        return 0;
    if (send_again(scan, letter, row, err) == 0) {
        scan->sent++;
        scan->options->take(row, scan->options->context);
        return 0;
    }
    if (err->code == ERR_UNREACHABLE)
        return -1;
    scan->failed++;
    fleet_notice(scan->fleet, NOTICE_ERROR, "the letter at offset %" PRId64 ": %s", letter->offset,
                 err->message);
    return 0;
}

int dead_letters_redrive(const struct fleet *fleet, const struct dead_letter_options *options,
                         const struct redrive_choice *choice, size_t *ret_failed, struct error *err)
{
    DONE(letter_scan_done)
    struct letter_scan scan = { fleet, options, .choice = choice };
    const struct strings *run_ids = &choice->run_ids;
    if ((run_ids->count > 0) + choice->takes_all + choice->has_offset != 1)
        return error_set(err, ERR_USAGE, "say which: run ids, or --offset N, or --all");
    if (fleet->read_kafka_options(fleet, &scan.kafka, err) < 0 ||
        copy_spread_find(fleet, &scan.kafka, &scan.copy_spread, err) < 0 ||
        (fleet->has_audit_key && audit_writer_open(fleet, &scan.kafka, &scan.audit, err) < 0) ||
        read_letters(&scan, redrive_one, err) < 0)
        return -1;
    audit_writer_end(&scan.audit, scan.failed > 0 ? -1 : 0);

    for (size_t i = 0; i < run_ids->count; i++) {
        if (strings_contain(&scan.found, run_ids->items[i]))
            continue;
        scan.failed++;
        fleet_notice(
            fleet, NOTICE_ERROR,
            "%.256s has no dead letter that is yet to be redriven; see `runfleet dead list`",
            run_ids->items[i]);
    }
    if (scan.sent + scan.failed == 0 && !choice->takes_all)
        return error_set(err, ERR_MALFORMED, "there is no dead letter at that offset");
    if (scan.sent + scan.failed == 0)
        fleet_notice(fleet, NOTICE_INFO, "no dead letter is yet to be redriven");
    *ret_failed = scan.failed;
    return 0;
}
