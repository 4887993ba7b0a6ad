/* `runfleet audit reconcile`. */
#include <stdio.h>

#include "producer/client/audit/reconcile.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/rows.h"
#include "shared/schema_registry/on_demand.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "FINDING", "/finding", 17 },
    { "TOPIC", "/topic", 20 },
    { "PARTITION", "/partition", 9 },
    { "OFFSET", "/offset", 8 },
    { "RUN ID", "/run_id", 32 },
    { "", "/message", 0 },
    { 0 },
};

static const char *count(const struct json *summary, const char *key)
{
    return json_number_text(json_get(summary, key));
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(policies_done) struct policies policies = { 0 };
    struct table table = table_new(settings, columns);
    const struct reconcile_options options = { verification_from_flags(settings), &policies,
                                               print_row, &table };
    AUTO_JSON struct json *summary = NULL;
    AUTO_FREE char *verdict = NULL;
    if (policies_read(settings, &policies, err) < 0)
        return -1;
    schemas_on_demand(settings, &policies);
    if (audit_reconcile(&fleet, &options, &summary, &verdict, err) < 0)
        return -1;

    bool is_reconciled = json_is_true(json_get(summary, "reconciled"));
    if (table.as_json)
        table_print(&table, summary);
    else
        printf("%s\n%s: %s requests, %s results and %s verdicts, with %s findings.\n", verdict,
               is_reconciled ? "Reconciled" : "NOT reconciled", count(summary, "requests"),
               count(summary, "results"), count(summary, "verdicts"), count(summary, "findings"));
    if (!table.as_json && json_integer(json_get(summary, "delayed"), 0) > 0)
        printf("Delayed requests that still wait: %s.\n", count(summary, "delayed"));
    return is_reconciled ? EXIT_OK : EXIT_FAILED;
}

const struct command audit_reconcile_command = {
    "audit reconcile",
    "",
    .summary = "List each consumed request without a verdict, each result that was not audited so, "
               "and each operation that started twice.",
    .settings = SETTINGS(VERIFICATION_SETTINGS, SETTING_TOPICS, KAFKA_SETTINGS,
                         SETTING_SCHEMA_REGISTRY, SETTING_JSON),
    .run = run,
};
