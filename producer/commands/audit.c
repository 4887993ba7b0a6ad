/* The commands that read the audit trail. They join no consumer group and change nothing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "producer/commands/commands.h"
#include "producer/io/line_file.h"
#include "producer/io/table.h"
#include "shared/audit/verify.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/topics.h"

static const struct column finding_columns[] = {
    { "SEVERITY", "/severity", 8 },
    { "FINDING", "/finding", 13 },
    { "CHAIN", "/chain", 32 },
    { "SEQ", "/seq", 6 },
    { "PLACE", "/place", 24 },
    { "", "/message", 0 },
    { 0 },
};

static int read_topic(const struct settings *settings,
                      void (*take)(const struct kafka_record *record, void *context), void *context,
                      struct error *err)
{
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    struct topic_name topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_AUDIT);
    if (kafka_options_read(settings, &kafka, err) < 0 ||
        kafka_reader_open(&kafka, topic.text, READ_FROM_START, &reader, err) < 0)
        return -1;
    for (;;) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next_noted(reader, &record, err) < 0)
            return -1;
        if (!record)
            return 0;
        take(record, context);
    }
}

/* Anybody who may write to the topic chooses these bytes, so a terminal gets them escaped. */
static void print_record(const struct kafka_record *record, void *context)
{
    const bool *is_terminal = context;
    AUTO_BUFFER struct buffer line = { 0 };
    if (*is_terminal)
        text_add_printable(&line, record->value);
    else
        buffer_add_slice(&line, record->value);
    buffer_add_char(&line, '\n');
    fwrite(line.data, 1, line.size, stdout);
}

static int replay(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    (void)operands;
    return read_topic(settings, print_record, &(bool){ isatty(STDOUT_FILENO) }, err);
}

static void verify_record(const struct kafka_record *record, void *verifier)
{
    char place[64];
    snprintf(place, sizeof place, "partition %" PRId32 ", offset %" PRId64, record->partition,
             record->offset);
    verifier_add(verifier, record->value, place);
}

static int read_export(const char *path, struct verifier *verifier, struct error *err)
{
    DONE(line_file_done) struct line_file file = { 0 };
    if (line_file_open(path, &file, err) < 0)
        return -1;
    int status;
    for (struct slice line; (status = line_file_next(&file, &line, err)) > 0;) {
        AUTO_FREE char *place = string_format("line %zu", file.number);
        verifier_add(verifier, line, place);
    }
    return status;
}

static void print_verdict(const struct json *report)
{
    int64_t faults = json_integer(json_get(report, "faults"), 0);
    int64_t sealed = json_integer(json_get(report, "sealed_records"), 0);
    if (faults > 0)
        printf("NOT verified: %" PRId64 " faults.\n", faults);
    else if (sealed == 0)
        puts("NOT verified: the trail has no sealed record.");
    else
        printf("Verified: %" PRId64 " sealed records in %" PRId64 " chains.\n", sealed,
               json_integer(json_get(report, "chains"), 0));
}

static int verify(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    (void)operands;
    DONE(keyring_done) struct keyring keys = { 0 };
    if (settings_require(settings, SETTING_PUBLIC_KEY, err) < 0 ||
        keyring_load(&keys, settings_list(settings, SETTING_PUBLIC_KEY), err) < 0)
        return -1;

    AUTO(verifier_free) struct verifier *verifier = verifier_new(&keys);
    const char *export = settings_text(settings, SETTING_EXPORT_FILE);
    if (export ? read_export(export, verifier, err) < 0
               : read_topic(settings, verify_record, verifier, err) < 0)
        return -1;

    AUTO_JSON struct json *report = verifier_report(verifier);
    struct table table = table_new(settings, finding_columns);
    if (table.as_json) {
        table_print(&table, report);
    } else {
        JSON_FOR_EACH(finding, json_get(report, "findings"))
            table_print(&table, finding);
        print_verdict(report);
    }
    return json_is_true(json_get(report, "verified")) ? EXIT_OK : EXIT_FAILED;
}

const struct command audit_replay_command = {
    "audit replay",
    "",
    .summary = "Print each audit record's exact bytes, one a line, up to the topic's end.",
    .settings = SETTINGS(KAFKA_SETTINGS, SETTING_JSON),
    .run = replay,
};

const struct command audit_verify_command = {
    "audit verify",
    "",
    .summary = "Check the audit trail's chains and seals with public keys.",
    .settings = SETTINGS(SETTING_PUBLIC_KEY, SETTING_EXPORT_FILE, KAFKA_SETTINGS, SETTING_JSON),
    .run = verify,
};
