/* `runfleet audit replay`. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "producer/client/audit/trail.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/csv.h"
#include "shared/audit/chain.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

static const struct column table_columns[] = {
    { "TIME", "/time", 24 },
    { "EVENT", "/event", 16 },
    { "RUN ID", "/run_id", 32 },
    { "UNIT", "/unit_id /unit/id /kind", 16 },
    { "STATUS", "/status /resolution", 9 },
    { "REASON", "/reason", 16 },
    { "BY", "/operator /worker /key_id", 0 },
    { 0 },
};

static const struct column csv_columns[] = {
#define COLUMN(name)                                                                               \
    {                                                                                              \
        name, "/" name, 0                                                                          \
    }
    COLUMN("time"),
    COLUMN("event"),
    COLUMN("run_id"),
    COLUMN("tenant"),
    COLUMN("kind"),
    { "unit_id", "/unit_id /unit/id", 0 },
    { "unit_version", "/unit/version", 0 },
    { "status", "/status /resolution", 0 },
    COLUMN("reason"),
    COLUMN("attempt"),
    COLUMN("exit_code"),
    { "replayed", "/receipt/replayed", 0 },
    COLUMN("worker"),
    { "operator", "/operator /cancellation/operator", 0 },
    { "justification", "/justification /cancellation/reason", 0 },
    COLUMN("labels"),
    { "source_topic", "/source/topic", 0 },
    { "source_partition", "/source/partition", 0 },
    { "source_offset", "/source/offset", 0 },
    COLUMN("operation_key"),
    { "unit_digest", "/unit/digest", 0 },
    COLUMN("policy_digest"),
    COLUMN("input_digest"),
    COLUMN("output_digest"),
    COLUMN("result_digest"),
    COLUMN("chain"),
    COLUMN("seq"),
    COLUMN("place"),
    { 0 },
#undef COLUMN
};

enum format {
    FORMAT_JSONL,
    FORMAT_TABLE,
    FORMAT_CSV
};

struct replay {
    struct filter filter;
    enum format format;
    struct table table;
    bool has_filter, shows_seals, has_matched;
};

static void print_csv(const struct json *row)
{
    AUTO_BUFFER struct buffer line = { 0 };
    csv_add_row(&line, csv_columns, row);
    fwrite(line.data, 1, line.size, stdout);
}

/* Anybody who may write to the topic chooses these bytes, so a terminal gets them escaped. */
static void print_bytes(const struct replay *replay, struct slice bytes)
{
    AUTO_BUFFER struct buffer line = { 0 };
    if (text_trim(utf8_skip_mark(bytes)).size == 0)
        bytes = slice_of("null"); /* A blank line would pass for no record at all. */
    if (replay->table.is_terminal)
        text_add_printable(&line, bytes);
    else
        buffer_add_slice(&line, bytes);
    buffer_add_char(&line, '\n');
    fwrite(line.data, 1, line.size, stdout);
}

static void report_foreign(struct place place, const char *cause)
{
    AUTO_JSON struct json *where = json_new_object();
    place_describe(&place, where);
    log_warning("%s: %s", json_get_string(where, "place"), cause);
}

static void take(struct slice bytes, struct place place, void *context)
{
    struct replay *replay = context;
    struct error err;
    if (replay->format == FORMAT_JSONL && !replay->has_filter) {
        if (audit_entry_read(bytes, place, &(struct audit_entry){ 0 }, &err) < 0)
            report_foreign(place, err.message);
        print_bytes(replay, bytes);
        return;
    }

    AUTO_JSON struct json *record = NULL;
    if (json_parse_record(bytes, &record, &err) < 0 ||
        !text_equal(json_get_string(record, "schema"), AUDIT_SCHEMA)) {
        report_foreign(place, "this is not a record of " AUDIT_SCHEMA ", and is left out");
        return;
    }
    if (!filter_admits(&replay->filter, record) ||
        (!replay->shows_seals && text_equal(json_get_string(record, "event"), "seal")))
        return;

    replay->has_matched = true;
    if (replay->format == FORMAT_JSONL) {
        print_bytes(replay, bytes);
    } else if (replay->format == FORMAT_TABLE) {
        table_print(&replay->table, record);
    } else {
        place_describe(&place, record);
        print_csv(record);
    }
}

static int flush(void *context, struct error *err)
{
    (void)context;
    return fflush(stdout) == 0 ? 0 : error_errno(err, ERR_SYSTEM, "write to standard output");
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    struct replay replay = { .table = table_new(settings, table_columns) };
    const char *format = settings_text(settings, SETTING_FORMAT);
    replay.format = replay.table.as_json ? FORMAT_JSONL : FORMAT_TABLE;
    if (format)
        replay.format = (enum format)text_choice(format, setting_table[SETTING_FORMAT].choices);
    replay.table.as_json = false;
    replay.shows_seals = replay.format == FORMAT_JSONL || settings->given[SETTING_ONLY_EVENT];
    replay.has_filter = filter_is_given(settings);
    if (filter_from_flags(settings, &replay.filter, err) < 0)
        return -1;

    bool follows = settings_switch(settings, SETTING_FOLLOW);
    struct fleet fleet = fleet_from_flags(settings);
    if (isatty(STDOUT_FILENO)) /* A bar would get in the way of the records. */
        fleet.on_progress = NULL;
    struct trail_reading reading = {
        &fleet,
        export_from_flag(settings),
        take,
        &replay,
        replay.filter.period,
        replay.filter.period,
        .keep_following = follows ? flush : NULL,
    };
    if (follows && (settings->given[SETTING_EXPORT_FILE] || settings->given[SETTING_UNTIL]))
        return error_set(err, ERR_USAGE,
                         "--follow never ends, so it goes with neither --file nor --until");
    if (replay.format == FORMAT_CSV)
        print_csv(NULL);
    if (trail_read(&reading, err) < 0)
        return -1;
    if (replay.has_filter && !replay.has_matched)
        log_info("no record matches");
    return reading.has_expired ? EXIT_FAILED : EXIT_OK;
}

const struct command audit_replay_command = {
    "audit replay",
    "",
    .summary =
        "Print audit records, up to the topic's end. As JSON Lines they keep their exact bytes.",
    .settings = SETTINGS(FILTER_SETTINGS, SETTING_FOLLOW, SETTING_FORMAT, SETTING_EXPORT_FILE,
                         KAFKA_SETTINGS, SETTING_JSON),
    .run = run,
};
