/* The commands that look at dead letters, and send them out again. */
#include <inttypes.h>
#include <stdlib.h>

#include "producer/client/audit/writer.h"
#include "producer/commands/commands.h"
#include "producer/io/operator.h"
#include "shared/base/log.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/control.h"
#include "shared/record/dead.h"
#include "shared/record/deferred.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "OFFSET", "/offset", 6 },
    { "RUN ID", "/run_id", 32 },
    { "REASON", "/reason", 16 },
    { "TOPIC", "/source/topic", 20 },
    { "REDRIVEN", "/redriven_at", 24 },
    { "", "/message", 0 },
    { 0 },
};

struct office {
    const struct settings *settings;
    const struct strings *run_ids;
    struct kafka_options kafka;
    struct table table;
    struct map redriven; /* Times, by the names of letters. */
    struct audit_writer audit;
    struct kafka_writer *writer;
    struct strings found; /* Of `run_ids`. */
    size_t sent, failed;
};

static void office_done(struct office *office)
{
    kafka_writer_free(office->writer);
    audit_writer_done(&office->audit);
    map_clear(&office->redriven, free);
    strings_done(&office->found);
    kafka_options_done(&office->kafka);
}

static struct topic_name topic_of(const struct office *office, enum topic topic)
{
    return topic_name(settings_text(office->settings, SETTING_FLEET), topic);
}

static int note_redrive(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct office *office = context;
    AUTO_JSON struct json *redrive = control_read(record->value, CONTROL_REDRIVE);
    const char *letter = json_get_string(redrive, "letter");
    if (letter)
        free(map_put(&office->redriven, slice_of(letter),
                     string_copy(json_get_string(redrive, "time"))));
    return 0;
}

static int read_letters(struct office *office, kafka_visitor *visit, struct error *err)
{
    if (kafka_read_all(&office->kafka, topic_of(office, TOPIC_CONTROL).text, note_redrive, office,
                       err) < 0)
        return -1;
    return kafka_read_all(&office->kafka, topic_of(office, TOPIC_DEAD).text, visit, office, err);
}

/* Gives NULL for a record that is no dead letter, or is not from the --topic. */
static struct json *describe(const struct office *office, const struct kafka_record *letter)
{
    AUTO_JSON struct json *row = dead_letter_describe(letter);
    if (!row) {
        log_warning("offset %" PRId64 " of %s is not a dead letter", letter->offset, letter->topic);
        return NULL;
    }
    const char *topic = settings_text(office->settings, SETTING_ONLY_TOPIC);
    if (topic && !text_equal(topic, json_string(json_at(row, "/source/topic"))))
        return NULL;
    AUTO_FREE char *name = dead_letter_name(letter);
    json_put_string(row, "redriven_at", map_get(&office->redriven, slice_of(name)));
    return TAKE(row);
}

static int list_one(const struct kafka_record *letter, void *context, struct error *err)
{
    (void)err;
    struct office *office = context;
    AUTO_JSON struct json *row = describe(office, letter);
    if (row)
        table_print(&office->table, row);
    return 0;
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    DONE(office_done)
    struct office office = { settings, operands, .table = table_new(settings, columns) };
    if (kafka_options_for_command(settings, &office.kafka, err) < 0)
        return -1;
    return read_letters(&office, list_one, err);
}

static int send(struct office *office, const struct kafka_record *record, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic_of(office, TOPIC_DEFERRED).text);
    strings_add(&topics, topic_of(office, TOPIC_CONTROL).text);
    if (!office->writer && kafka_writer_open(&office->kafka, &topics, &office->writer, err) < 0)
        return -1;
    return kafka_writer_send_and_wait(office->writer, record, &(int64_t){ 0 }, err);
}

static int audit(struct office *office, const struct json *row, const char *name, struct error *err)
{
    AUTO_JSON struct json *event = audit_writer_event("redriven");
    json_put_string(event, "run_id", json_get_string(row, "run_id"));
    json_put_string(event, "letter", name);
    return office->audit.writer ? audit_writer_record(&office->audit, event, err) : 0;
}

/* The request goes before the note of it, so a crash in between repeats it, and never loses it. */
static int send_again(struct office *office, const struct kafka_record *letter, struct json *row,
                      struct error *err)
{
    const char *run_id = json_get_string(row, "run_id");
    if (!text_equal(json_get_string(row, "content"), "whole"))
        return error_set(err, ERR_MALFORMED,
                         "the dead-letter topic was too small for its content; send it anew");

    AUTO_FREE char *name = dead_letter_name(letter);
    AUTO_FREE char *who = operator_name();
    AUTO_FREE struct kafka_record *original = dead_letter_open(letter);
    AUTO_FREE struct kafka_record *request =
        deferred_copy(original, topic_of(office, TOPIC_DEFERRED).text, run_id, name);
    AUTO_JSON struct json *note = control_new(CONTROL_REDRIVE, run_id, who);
    json_put_string(note, "letter", name);
    AUTO_FREE char *text = json_print(note, JSON_COMPACT);
    struct topic_name control = topic_of(office, TOPIC_CONTROL);
    const struct kafka_record record = { control.text, .key = slice_of(run_id),
                                         .value = slice_of(text) };
    if (audit(office, row, name, err) < 0 || send(office, request, err) < 0 ||
        send(office, &record, err) < 0)
        return -1;
    json_put_string(row, "redriven_at", json_get_string(note, "time"));
    return 0;
}

static bool is_chosen(struct office *office, const struct kafka_record *letter,
                      const struct json *row)
{
    const char *run_id = json_get_string(row, "run_id");
    if (office->settings->given[SETTING_OFFSET])
        return letter->offset == settings_integer(office->settings, SETTING_OFFSET);
    if (json_get_string(row, "redriven_at"))
        return false;
    if (!strings_contain(office->run_ids, run_id))
        return settings_switch(office->settings, SETTING_ALL);
    strings_add(&office->found, run_id);
    return true;
}

static int redrive_one(const struct kafka_record *letter, void *context, struct error *err)
{
    struct office *office = context;
    AUTO_JSON struct json *row = describe(office, letter);
    if (!row || !is_chosen(office, letter, row))
        return 0;
    if (send_again(office, letter, row, err) == 0) {
        office->sent++;
        table_print(&office->table, row);
        return 0;
    }
    if (err->code == ERR_UNREACHABLE)
        return -1;
    office->failed++;
    log_error("the letter at offset %" PRId64 ": %s", letter->offset, err->message);
    return 0;
}

static int redrive(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    DONE(office_done)
    struct office office = { settings, operands, .table = table_new(settings, columns) };
    bool takes_all = settings_switch(settings, SETTING_ALL);
    if ((operands->count > 0) + takes_all + settings->given[SETTING_OFFSET] != 1)
        return error_set(err, ERR_USAGE, "say which: run ids, or --offset N, or --all");
    if (kafka_options_for_command(settings, &office.kafka, err) < 0 ||
        (settings_text(settings, SETTING_AUDIT_KEY) &&
         audit_writer_open(settings, SETTING_AUDIT_KEY, &office.kafka, &office.audit, err) < 0) ||
        read_letters(&office, redrive_one, err) < 0)
        return -1;
    audit_writer_end(&office.audit, office.failed > 0 ? -1 : 0);

    for (size_t i = 0; i < operands->count; i++) {
        if (strings_contain(&office.found, operands->items[i]))
            continue;
        office.failed++;
        log_error("%.256s has no dead letter that is yet to be redriven; see `runfleet dead list`",
                  operands->items[i]);
    }
    if (office.sent + office.failed == 0 && !takes_all)
        return error_set(err, ERR_MALFORMED, "there is no dead letter at that offset");
    if (office.sent + office.failed == 0)
        log_info("no dead letter is yet to be redriven");
    return office.failed > 0 ? EXIT_FAILED : EXIT_OK;
}

const struct command dead_list_command = {
    "dead list",
    "",
    .summary = "List the records that were set aside, and why.",
    .settings = SETTINGS(SETTING_ONLY_TOPIC, KAFKA_SETTINGS, SETTING_JSON),
    .run = list,
};

const struct command dead_redrive_command = {
    "dead redrive",
    "[RUN_ID...]",
    0,
    SIZE_MAX,
    "Run dead letters again, with their bytes, headers and run ids.",
    SETTINGS(SETTING_ALL, SETTING_OFFSET, SETTING_ONLY_TOPIC, SETTING_AUDIT_KEY, KAFKA_SETTINGS,
             SETTING_JSON),
    redrive,
};
