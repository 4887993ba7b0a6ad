/* The commands that write to the registry. */
#include "producer/client/registry/publish.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/output/problems.h"
#include "producer/output/rows.h"
#include "producer/repository/import.h"
#include "shared/record/request.h"

#define PUBLISHER_SETTINGS SETTING_TRUST, KAFKA_SETTINGS, SETTING_JSON

static const struct column columns[] = {
    { "UNIT", "/unit_id", 24 },  { "VERSION", "/version", 7 }, { "STATE", "/state", 9 },
    { "SIGNER", "/signer", 16 }, { "DIGEST", "/digest", 0 },   { 0 },
};

static int open_with_key(const struct settings *settings, const struct fleet *fleet,
                         struct registry_client *registry, struct error *err)
{
    if (registry_client_open(fleet, settings_list(settings, SETTING_TRUST), registry, err) < 0 ||
        settings_require(settings, SETTING_SIGNING_KEY, err) < 0)
        return -1;
    return registry_client_use_key(registry, settings_text(settings, SETTING_SIGNING_KEY), err);
}

static int publish(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    const char *source = operands->items[0];
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(registry_client_done) struct registry_client registry = { 0 };
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (open_with_key(settings, &fleet, &registry, err) < 0)
        return -1;

    if (import_is_meant(settings, source)) {
        if (import_repository(settings, source, &folder, &problems, err) < 0)
            return -1;
    } else if (settings->given[SETTING_UNIT_ID] || settings->given[SETTING_UNIT_VERSION]) {
        return error_set(err, ERR_USAGE,
                         "--id and --unit-version are for repositories; change the manifest");
    } else if (!unit_folder_has_manifest(source)) {
        return error_set(err, ERR_USAGE,
                         "%s is not a folder with a unit.json, a unit.yaml or a .zeroth.yaml",
                         source);
    } else {
        unit_folder_check(source, &folder, &problems);
    }
    if (problems.count > 0) {
        problems_print(&problems, table_new(settings, columns).as_json);
        return EXIT_FAILED;
    }
    AUTO_JSON struct json *row = NULL;
    if (registry_publish(&registry, &folder, &row, err) < 0)
        return -1;
    print_only_row(settings, columns, row);
    return EXIT_OK;
}

static int revoke(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    int64_t version;
    AUTO_FREE char *id = request_split_unit(operands->items[0], &version);
    if (version == 0)
        return error_set(err, ERR_USAGE, "name the version to revoke, such as %.256s@3", id);
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(registry_client_done) struct registry_client registry = { 0 };
    AUTO_JSON struct json *row = NULL;
    if (open_with_key(settings, &fleet, &registry, err) < 0 ||
        registry_revoke(&registry, id, version, settings_text(settings, SETTING_REASON), &row,
                        err) < 0)
        return -1;
    print_only_row(settings, columns, row);
    return EXIT_OK;
}

const struct command unit_publish_command = {
    "unit publish",
    "DIR|URL",
    1,
    1,
    "Sign a unit's folder, or a commit of a git repository, and give it to the fleet.",
    SETTINGS(SETTING_SIGNING_KEY, SETTING_AUDIT_KEY, SETTING_REDIS_URL, PUBLISHER_SETTINGS,
             IMPORT_SETTINGS),
    publish,
};

const struct command unit_revoke_command = {
    "unit revoke",
    "ID@VERSION",
    1,
    1,
    "Stop a version from running, for good. Requests without a version get the one before.",
    SETTINGS(SETTING_SIGNING_KEY, SETTING_AUDIT_KEY, SETTING_REASON, PUBLISHER_SETTINGS),
    revoke,
};
