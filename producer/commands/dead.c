/* The commands that look at dead letters, and send them out again. */
#include "producer/client/runs/dead_letters.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/rows.h"

static const struct column columns[] = {
    { "OFFSET", "/offset", 6 },
    { "RUN ID", "/run_id", 32 },
    { "REASON", "/reason", 16 },
    { "TOPIC", "/source/topic", 20 },
    { "REDRIVEN", "/redriven_at", 24 },
    { "", "/message", 0 },
    { 0 },
};

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    struct table table = table_new(settings, columns);
    const struct dead_letter_options options = { settings_text(settings, SETTING_ONLY_TOPIC),
                                                 print_row, &table };
    return dead_letters_list(&fleet, &options, err);
}

static int redrive(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    struct table table = table_new(settings, columns);
    const struct dead_letter_options options = { settings_text(settings, SETTING_ONLY_TOPIC),
                                                 print_row, &table };
    const struct redrive_choice choice = {
        .run_ids = *operands,
        .takes_all = settings_switch(settings, SETTING_ALL),
        .has_offset = settings->given[SETTING_OFFSET],
        .offset = settings_integer(settings, SETTING_OFFSET),
    };
    size_t failed;
    if (dead_letters_redrive(&fleet, &options, &choice, &failed, err) < 0)
        return -1;
    return failed > 0 ? EXIT_FAILED : EXIT_OK;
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
