/* The commands that verify the audit trail, and report on it. They change nothing. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "producer/client/audit/run_counts.h"
#include "producer/client/audit/verification.h"
#include "producer/commands/commands.h"
#include "producer/output/report_page.h"
#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/settings/output_table.h"

#define TRAIL_SETTINGS VERIFICATION_SETTINGS, SETTING_EXPORT_FILE, KAFKA_SETTINGS, SETTING_JSON
#define AUTO_VERIFICATION DONE(verification_done) struct verification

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
    AUTO_VERIFICATION verification = { .needed = &(struct period){ INT64_MAX, INT64_MAX } };
    if (settings_require(settings, SETTING_PUBLIC_KEY, err) < 0 ||
        verification_run(settings, &verification, err) < 0)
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

/* To the file that the operand names, or else to standard output. */
static int deliver(const struct strings *operands, struct slice bytes, struct error *err)
{
    if (operands->count > 0)
        return file_create(AT_FDCWD, operands->items[0], 0644, bytes, err);
    fwrite(bytes.data, 1, bytes.size, stdout);
    return 0;
}

/* Said before the long work, and not after. */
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
    AUTO_VERIFICATION verification = { .needed = &(struct period){ INT64_MAX, INT64_MAX } };
    if (check_is_new(operands, err) < 0 || verification_run(settings, &verification, err) < 0)
        return -1;

    AUTO_JSON struct json *heads = verifier_checkpoint(verification.verifier, clock_unix_ms());
    if (!json_at(heads, "/chains/0"))
        return error_set(
            err, ERR_MALFORMED,
            "the trail has no good seal, so there is nothing to keep; check --key and --fleet");
    AUTO_BUFFER struct buffer text = { 0 };
    json_write(&text, heads, JSON_COMPACT);
    buffer_add_char(&text, '\n');
    if (deliver(operands, buffer_slice(&text), err) < 0)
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

static struct json *summarise(const struct settings *settings,
                              const struct verification *verification,
                              const struct run_counts *counts)
{
    AUTO_FREE char *verdict = verification_verdict(verification);
    struct json *summary = run_counts_describe(counts);
    json_put_string(summary, "verdict", verdict);
    json_put_string(summary, "made_at", clock_format(clock_unix_ms()).text);
    json_put_boolean(summary, "has_expired", verification->has_expired);
    json_add(summary, "scope", describe_scope(settings));
    json_add(summary, "trail", json_copy(verification->report));
    struct json *keys = json_add(summary, "keys", json_new_array());
    for (size_t i = 0; i < verification->keys.count; i++)
        json_append(keys, json_new_string(key_id(verification->keys.keys[i])));
    return summary;
}

static int report(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    struct filter filter;
    DONE(run_counts_done) struct run_counts counts = { .filter = &filter };
    AUTO_VERIFICATION verification = { .witness = run_counts_take,
                                       .context = &counts,
                                       .needed = &filter.period };
    bool is_page = settings_switch(settings, SETTING_HTML);
    if (operands->count > 0 && !is_page)
        return error_set(err, ERR_USAGE, "a file is written only with --html");
    if (check_is_new(operands, err) < 0 || filter_read(settings, &filter, err) < 0 ||
        verification_run(settings, &verification, err) < 0)
        return -1;

    AUTO_JSON struct json *summary = summarise(settings, &verification, &counts);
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
    return !verification_is_clean(&verification) || verification.has_expired ? EXIT_FAILED
                                                                             : EXIT_OK;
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
