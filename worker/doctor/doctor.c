#include "worker/doctor/doctor.h"

#include <stdio.h>

#include "shared/base/log.h"
#include "shared/settings/output_table.h"
#include "worker/doctor/visit.h"

#define STATUS_WIDTH 7
#define CHECK_WIDTH 10

static const struct column columns[] = {
    { "STATUS", "/status", STATUS_WIDTH },
    { "CHECK", "/check", CHECK_WIDTH },
    { "FINDING", "/message", 0 },
    { 0 },
};

static void print_news(struct table *table, struct findings *findings)
{
    AUTO_JSON struct json *rows = TAKE(findings->rows);
    JSON_FOR_EACH(row, rows) {
        table_print(table, row);
        AUTO_BUFFER struct buffer remedy = { 0 };
        table_add_text(&remedy, json_get(row, "remedy"));
        if (!table->as_json && remedy.size > 0)
            printf("%*s  %*s  Remedy: %s\n", STATUS_WIDTH, "", CHECK_WIDTH, "", remedy.data);
    }
    fflush(stdout);
}

/* What a starting worker would warn of. */
static void hear(const char *message, void *context)
{
    struct visit *visit = context;
    findings_add_text(&visit->findings, GRADE_WARNING, message, visit->advice);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands, (void)err;
    static void (*const examinations[])(struct visit *) = {
        examine_keys,   read_kafka_options, read_redis_addresses,
        examine_host,   examine_sandbox,    examine_grants,
        examine_topics, examine_redis,      examine_schema_registry,
    };
    struct visit visit = { .settings = settings };
    struct table table = table_new(settings, columns);
    log_divert(hear, &visit);
    for (size_t i = 0; i < ARRAY_LENGTH(examinations); i++) {
        visit.advice = "mend that, and run the doctor again";
        examinations[i](&visit);
        print_news(&table, &visit.findings);
    }
    log_divert(NULL, NULL);
    host_done(&visit.host);
    services_done(&visit.services);

    const size_t *counts = visit.findings.counts;
    if (!table.as_json)
        printf("\nok: %zu, skipped: %zu, warnings: %zu, failed: %zu\n", counts[GRADE_OK],
               counts[GRADE_SKIPPED], counts[GRADE_WARNING], counts[GRADE_FAILED]);
    return (int)findings_exit_status(&visit.findings);
}

const struct command doctor_command = {
    "doctor",
    "",
    .summary = "Check this host, the keys, Kafka and Redis for a worker with these settings, and "
               "name a remedy for each finding.",
    .settings = SETTINGS(SETTING_JSON, SERVICE_SETTINGS, HOST_SETTINGS),
    .run = run,
};
