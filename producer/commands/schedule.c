/* The command that shows when the schedules of a config will fire. It needs no server. */
#include "shared/schedule/schedule.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "shared/base/log.h"
#include "shared/record/tick.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "SCHEDULE", "/name", 20 },    { "CRON", "/cron", 16 },    { "ZONE", "/zone", 20 },
    { "LOCAL TIME", "/local", 25 }, { "RUN ID", "/run_id", 0 }, { 0 },
};

/* Such as 2026-01-31T02:00:00+01:00. The caller frees it. */
static char *format_local(const struct zone *zone, int64_t time)
{
    int64_t offset = zone_period(zone, time).offset;
    int minutes = (int)((offset < 0 ? -offset : offset) / SECONDS_PER_MINUTE);
    return string_format("%.19s%c%02d:%02d", tick_format(time + offset).text,
                         offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

static void print_tick(struct table *table, const struct schedule *schedule, int64_t time)
{
    AUTO_FREE char *run_id = tick_run_id((struct tick){ schedule->name, time });
    AUTO_FREE char *local = format_local(schedule->timetable.zone, time);
    AUTO_JSON struct json *row =
        json_put_copies(json_new_object(), schedule->document, "name", "cron", "zone", "topic",
                        "overlap", "missed", NULL);
    json_put_string(row, "tick", tick_format(time).text);
    json_put_string(row, "local", local);
    json_put_string(row, "run_id", run_id);
    table_print(table, row);
}

static int check_names(const struct strings *names, const struct schedules *schedules,
                       struct error *err)
{
    AUTO_STRINGS struct strings known = { 0 };
    for (size_t i = 0; i < schedules->count; i++)
        strings_add(&known, schedules->items[i].name);
    for (size_t i = 0; i < names->count; i++)
        if (!strings_contain(&known, names->items[i]))
            return error_set(err, ERR_USAGE,
                             "there is no schedule \"%.120s\"; leave the name out to list all",
                             names->items[i]);
    return 0;
}

static int list(const struct settings *settings, const struct strings *names, struct error *err)
{
    DONE(policies_done) struct policies policies = { 0 };
    DONE(schedules_done) struct schedules schedules = { 0 };
    int64_t after_ms = clock_unix_ms();
    if (time_from_flag(settings, SETTING_TICKS_AFTER, &after_ms, err) < 0 ||
        policies_read(settings, &policies, err) < 0 ||
        schedules_read(settings, &policies, &schedules, err) < 0 ||
        check_names(names, &schedules, err) < 0)
        return -1;
    if (schedules.count == 0)
        log_info("there are no schedules; give the workers' --config");

    struct table table = table_new(settings, columns);
    for (size_t i = 0; i < schedules.count; i++) {
        const struct schedule *schedule = &schedules.items[i];
        if (names->count > 0 && !strings_contain(names, schedule->name))
            continue;
        int64_t time = after_ms / MS_PER_SECOND;
        for (int64_t left = settings_integer(settings, SETTING_TICK_COUNT); left > 0; left--)
            print_tick(&table, schedule, time = timetable_next(&schedule->timetable, time));
    }
    return EXIT_OK;
}

const struct command schedule_list_command = {
    "schedule list",
    "[NAME...]",
    0,
    SIZE_MAX,
    "Check the schedules of the workers' --config, and list their next ticks.",
    SETTINGS(SETTING_TICK_COUNT, SETTING_TICKS_AFTER, SETTING_SCHEDULES, SETTING_TOPICS,
             SETTING_FLEET, SETTING_JSON),
    list,
};
