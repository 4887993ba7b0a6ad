/* The commands that verify the audit trail, and report on it. They change nothing. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "producer/client/audit/report.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/report_page.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/settings/output_table.h"

#define TRAIL_SETTINGS VERIFICATION_SETTINGS, SETTING_EXPORT_FILE, KAFKA_SETTINGS, SETTING_JSON
/* `verify` and `checkpoint` need no period, so they do not look for expired records. */
#define NO_TIME ((struct period){ INT64_MAX, INT64_MAX })

static const struct column finding_columns[] = {
    { "SEVERITY", "/severity", 8 },
    { "FINDING", "/finding", 13 },
    { "CHAIN", "/chain", 32 },
    { "SEQ", "/seq", 6 },
    { "PLACE", "/place", 24 },
    { "", "/message", 0 },
    { 0 },
};
static const struct column unit_columns[] = {
    { "UNIT", "/unit", 24 },
    { "RUNS", "/runs", 8 },
    { "SUCCEEDED", "/succeeded", 9 },
    { "FAILED", "/failed", 6 },
    { "TIMED OUT", "/timed_out", 9 },
    { "REJECTED", "/rejected", 8 },
    { "CANCELLED", "/cancelled", 9 },
    { "AMBIGUOUS", "/ambiguous", 0 },
    { 0 },
};

static int verify(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(verification_done)
    struct verification verification = { verification_from_flags(settings), .needed = &NO_TIME };
    if (settings_require(settings, SETTING_PUBLIC_KEY, err) < 0 ||
        verification_run(&fleet, &verification, err) < 0)
        return -1;

    struct table table = table_new(settings, finding_columns);
    if (table.as_json) {
        table_print(&table, verification.report);
    } else {
        JSON_FOR_EACH(finding, json_get(verification.report, "findings"))
            table_print(&table, finding);
        AUTO_FREE char *verdict = verification_verdict(&verification);
        puts(verdict);
    }
    return json_is_true(json_get(verification.report, "verified")) ? EXIT_OK : EXIT_FAILED;
}

/* Writes to the file that the operand names, or else to standard output. */
static int deliver(const struct strings *operands, struct slice bytes, struct error *err)
{
    if (operands->count > 0)
        return file_create(AT_FDCWD, operands->items[0], 0644, bytes, err);
    fwrite(bytes.data, 1, bytes.size, stdout);
    return 0;
}

/* Is called first, so that a user need not wait for the verification to learn this. */
static int check_is_new(const struct strings *operands, struct error *err)
{
    if (operands->count > 0 && access(operands->items[0], F_OK) == 0)
        return error_set(err, ERR_USAGE,
                         "%s exists, and evidence is never overwritten; name a new file",
                         operands->items[0]);
    return 0;
}

static int checkpoint(const struct settings *settings, const struct strings *operands,
                      struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(verification_done)
    struct verification verification = { verification_from_flags(settings), .needed = &NO_TIME };
    if (check_is_new(operands, err) < 0 || verification_run(&fleet, &verification, err) < 0)
        return -1;

    AUTO_BUFFER struct buffer text = { 0 };
    if (verification_checkpoint(&verification, &text, err) < 0 ||
        deliver(operands, buffer_slice(&text), err) < 0)
        return -1;
    if (verification_is_clean(&verification))
        return EXIT_OK;
    log_error("the trail has faults already, which `runfleet audit verify` lists");
    return EXIT_FAILED;
}

static struct json *describe_scope(const struct settings *settings)
{
    static const enum setting_id shown[] = { FILTER_SETTINGS, SETTING_CHECKPOINT };
    struct json *scope = json_new_object();
    const char *export = settings_text(settings, SETTING_EXPORT_FILE);
    json_put_string(scope, export ? "export" : "fleet",
                    export ? export : settings_text(settings, SETTING_FLEET));
    for (size_t i = 0; i < ARRAY_LENGTH(shown); i++) {
        AUTO_FREE char *text = strings_join(settings_list(settings, shown[i]), ", ");
        if (settings->given[shown[i]])
            json_put_string(scope, setting_table[shown[i]].name, text);
    }
    return scope;
}

static int report(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    struct filter filter;
    const struct fleet fleet = fleet_from_flags(settings);
    const struct verification_options options = verification_from_flags(settings);
    bool is_page = settings_switch(settings, SETTING_HTML);
    if (operands->count > 0 && !is_page)
        return error_set(err, ERR_USAGE, "a file is written only with --html");
    if (check_is_new(operands, err) < 0 || filter_from_flags(settings, &filter, err) < 0)
        return -1;

    AUTO_JSON struct json *scope = describe_scope(settings);
    AUTO_JSON struct json *summary = NULL;
    bool is_sound;
    if (audit_report(&fleet, &options, &filter, scope, &summary, &is_sound, err) < 0)
        return -1;
    struct table table = table_new(settings, unit_columns);
    if (is_page) {
        AUTO_BUFFER struct buffer page = page_write(summary);
        if (deliver(operands, buffer_slice(&page), err) < 0)
            return -1;
        log_info("%s", json_get_string(summary, "verdict"));
    } else if (table.as_json) {
        table_print(&table, summary);
    } else {
        JSON_FOR_EACH(row, json_get(summary, "units"))
            table_print(&table, row);
        printf("%s runs. %s\n", json_number_text(json_get(summary, "runs")),
               json_get_string(summary, "verdict"));
    }
    return is_sound ? EXIT_OK : EXIT_FAILED;
}

const struct command audit_verify_command = {
    "audit verify",
    "",
    .summary = "Check the audit trail's chains and seals with public keys.",
    .settings = SETTINGS(TRAIL_SETTINGS),
    .run = verify,
};

const struct command audit_checkpoint_command = {
    "audit checkpoint",
    "[FILE]",
    0,
    1,
    "Write every chain's head, to keep elsewhere. With it, `audit verify` notices what was cut.",
    SETTINGS(TRAIL_SETTINGS),
    checkpoint,
};

const struct command audit_report_command = {
    "audit report",
    "[FILE]",
    0,
    1,
    "Verify the trail, and sum its runs up. With --html, as one page to hand in.",
    SETTINGS(SETTING_HTML, FILTER_SETTINGS, TRAIL_SETTINGS),
    report,
};
