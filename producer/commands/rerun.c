/* The command that runs requests again. */
#include "producer/client/rerun/rerun.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/rows.h"
#include "shared/base/clock.h"

static const struct column columns[] = {
    { "RUN ID", "/run_id", 32 }, { "TOPIC", "/topic", 20 },
    { "UNIT", "/unit_id", 16 },  { "STATUS", "/status", 9 },
    { "REASON", "/reason", 20 }, { "ACTION", "/action", 10 },
    { "", "/message", 0 },       { 0 },
};

static int rerun(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(selection_done) struct selection selection = { 0 };
    if (selection_from_flags(settings, operands, &selection, err) < 0)
        return -1;
    selection.topic = settings_text(settings, SETTING_ONLY_TOPIC);
    selection.filter.statuses = *settings_list(settings, SETTING_RERUN_STATUS);
    struct table table = table_new(settings, columns);
    const struct rerun_options options = {
        .reason = settings_text(settings, SETTING_REASON),
        .is_dry = settings_switch(settings, SETTING_LIST_ONLY),
        .ignores_deadline = settings_switch(settings, SETTING_IGNORE_DEADLINE),
        .take = print_row,
        .take_verdict = settings_switch(settings, SETTING_RERUN_WAIT) ? print_row : NULL,
        .wait_ms = settings_integer(settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND,
        .context = &table,
    };
    size_t failed;
    if (rerun_runs(&fleet, &selection, &options, &failed, err) < 0)
        return -1;
    return failed > 0 ? EXIT_FAILED : EXIT_OK;
}

const struct command rerun_command = {
    "rerun",
    "[RUN_ID...]",
    0,
    SIZE_MAX,
    "Run failed, timed-out or rejected requests again, with a fresh budget of retries.",
    SETTINGS(SETTING_ONLY_TOPIC, SETTING_ONLY_TENANT, SETTING_ONLY_UNIT, SETTING_RERUN_STATUS,
             SETTING_ONLY_LABEL, SETTING_SINCE, SETTING_UNTIL, SETTING_REASON, SETTING_LIST_ONLY,
             SETTING_IGNORE_DEADLINE, SETTING_RERUN_WAIT, SETTING_WAIT_SECONDS, SETTING_AUDIT_KEY,
             SETTING_REDIS_URL, KAFKA_SETTINGS, SETTING_JSON),
    rerun,
};
