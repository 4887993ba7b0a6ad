/* The commands for a Redis that has lost receipts, where workers cannot mend it by themselves. */
#include "producer/client/receipt/recovery.h"
#include "producer/commands/commands.h"
#include "producer/options/audit_flags.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/rows.h"
#include "shared/store/receipt/lifetime.h"

#define RECOVERY_SETTINGS                                                                          \
    SETTING_REASON, SETTING_AUDIT_KEY, SETTING_REDIS_URL, KAFKA_SETTINGS, SETTING_JSON

static const struct column reset_columns[] = { { "EPOCH", "/epoch", 34 },
                                               { "REPLACES", "/replaces", 0 },
                                               { 0 } };
static const struct column rebuilt_columns[] = {
    { "COMPLETED", "/completed", 9 }, { "WITHOUT OUTPUT", "/without_output", 14 },
    { "AMBIGUOUS", "/ambiguous", 9 }, { "PERMITTED", "/permitted", 9 },
    { "EPOCH", "/epoch", 0 },         { 0 },
};

static int reset(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_JSON struct json *event = NULL;
    if (recovery_reset(&fleet, settings_text(settings, SETTING_REASON), &event, err) < 0)
        return -1;
    print_only_row(settings, reset_columns, event);
    return EXIT_OK;
}

static int find_lifetime(const struct fleet *fleet, const struct kafka_options *kafka,
                         const struct policies *policies, int64_t *ret_ms, struct error *err)
{
    return receipt_lifetime(fleet->context, kafka, policies, ret_ms, err);
}

static int rebuild(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(policies_done) struct policies policies = { 0 };
    const struct rebuild_options options = {
        .reason = settings_text(settings, SETTING_REASON),
        .verification = verification_from_flags(settings),
        .policies = &policies,
        .is_forced = settings_switch(settings, SETTING_FORCE),
        .find_lifetime = find_lifetime,
    };
    AUTO_JSON struct json *event = NULL;
    if (policies_read(settings, &policies, err) < 0 ||
        recovery_rebuild(&fleet, &options, &event, err) < 0)
        return -1;
    print_only_row(settings, rebuilt_columns, event);
    return EXIT_OK;
}

const struct command receipt_rebuild_command = {
    "receipt rebuild",
    "",
    .summary = "Restore the receipts that Redis has lost from the verified audit trail.",
    .settings = SETTINGS(VERIFICATION_SETTINGS, SETTING_FORCE, SETTING_RECEIPT_DAYS, SETTING_TOPICS,
                         RECOVERY_SETTINGS),
    .run = rebuild,
};

const struct command receipt_reset_command = {
    "receipt reset",
    "",
    .summary = "Accept that Redis has lost its receipts, and let guarded runs go on without them.",
    .settings = SETTINGS(RECOVERY_SETTINGS),
    .run = reset,
};
