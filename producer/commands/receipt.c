/* The commands that look at receipts, and overrule them. */
#include "producer/client/receipt/resolve.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/route_flags.h"
#include "producer/output/rows.h"
#include "shared/base/log.h"

#define NAMING_SETTINGS                                                                            \
    SETTING_RECEIPT_UNIT, SETTING_IDEMPOTENCY_KEY, SETTING_TENANT, ROUTE_SETTINGS

static const struct column columns[] = {
    { "OPERATION KEY", "/operation_key", 64 },
    { "STATE", "/state", 9 },
    { "STATUS", "/status", 9 },
    { "STARTS", "/starts", 6 },
    { "UNIT", "/unit_id /kind", 16 },
    { "RUN ID", "/run_id", 0 },
    { 0 },
};

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const struct receipt_selection selection = { settings_text(settings, SETTING_RECEIPT_STATE),
                                                 settings_text(settings, SETTING_RECEIPT_UNIT),
                                                 route.only_tenant };
    struct table table = table_new(settings, columns);
    return receipt_list(&fleet, &selection, print_row, &table, err);
}

/* An operation key alone may be any tenant's. Only a flag narrows that to one tenant; a variable or
 * the --config file does not. */
static struct receipt_name name_from_flags(const struct settings *settings,
                                           const struct strings *operands,
                                           const struct route *route)
{
    return (struct receipt_name){
        .operation_key = operands->count > 0 ? operands->items[0] : NULL,
        .idempotency_key = settings_text(settings, SETTING_IDEMPOTENCY_KEY),
        .unit = settings_text(settings, SETTING_RECEIPT_UNIT),
        .route = route,
        .checks_tenant = settings->by_flag[SETTING_TENANT] ||
                         (settings->by_flag[SETTING_TOPIC] && route->policy),
    };
}

static int show(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const struct receipt_name name = name_from_flags(settings, operands, &route);
    DONE(receipt_client_done) struct receipt_client receipts = { 0 };
    AUTO_JSON struct json *receipt = NULL;
    if (receipt_find(&fleet, &name, &receipts, &receipt, err) < 0)
        return -1;
    table_print_alone(settings, receipt);
    return EXIT_OK;
}

static int resolve(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const struct resolve_options options = {
        .name = name_from_flags(settings, operands, &route),
        .outcome = settings_text(settings, SETTING_OUTCOME),
        .permits = settings_switch(settings, SETTING_PERMIT),
        .output = settings_text(settings, SETTING_OUTPUT),
        .reason = settings_text(settings, SETTING_REASON),
        .resends = settings_switch(settings, SETTING_RESEND),
        .contracts = { settings_text(settings, SETTING_UNITS),
                       *settings_list(settings, SETTING_TRUST),
                       settings_text(settings, SETTING_RECEIPT_UNIT) },
    };
    AUTO_JSON struct json *receipt = NULL;
    int status = receipt_resolve(&fleet, &options, &receipt, err);
    if (receipt)
        print_only_row(settings, columns, receipt);
    if (status == 0 && !options.resends)
        log_info("its request, when it is sent again, %s",
                 options.outcome ? "gets this outcome as its result" : "runs once more");
    return status;
}

const struct command receipt_list_command = {
    "receipt list",
    "",
    .summary = "List the receipts of guarded runs; --state ambiguous gives those that need you.",
    .settings = SETTINGS(SETTING_RECEIPT_STATE, SETTING_RECEIPT_UNIT, SETTING_ONLY_TENANT,
                         ROUTE_SETTINGS, SETTING_REDIS_URL, SETTING_FLEET, SETTING_JSON),
    .run = list,
};

const struct command receipt_show_command = {
    "receipt show",
    "[OPERATION_KEY]",
    0,
    1,
    "Show a receipt, and the result that it holds.",
    SETTINGS(NAMING_SETTINGS, SETTING_REDIS_URL, SETTING_FLEET, SETTING_JSON),
    show,
};

const struct command receipt_resolve_command = {
    "receipt resolve",
    "[OPERATION_KEY]",
    0,
    1,
    "Record the outcome of an ambiguous or failed operation, or permit it one more start.",
    SETTINGS(SETTING_OUTCOME, SETTING_OUTPUT, SETTING_PERMIT, SETTING_REASON, SETTING_RESEND,
             SETTING_AUDIT_KEY, NAMING_SETTINGS, SETTING_UNITS, SETTING_TRUST, SETTING_REDIS_URL,
             KAFKA_SETTINGS, SETTING_JSON),
    resolve,
};
