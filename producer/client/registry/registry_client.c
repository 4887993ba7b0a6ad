#include "producer/client/registry/registry_client.h"

#include "shared/base/text.h"
#include "shared/kafka/writer.h"
#include "shared/record/request.h"
#include "shared/record/topics.h"

int registry_client_open(const struct fleet *fleet, const struct strings *trusted_keys,
                         struct registry_client *registry, struct error *err)
{
    registry->fleet = fleet;
    registry->publisher.fleet = fleet->name;
    if (fleet->read_kafka_options(fleet, &registry->kafka, err) < 0 ||
        keyring_load(&registry->trusted, trusted_keys, err) < 0)
        return -1;
    registry->releases.is_checked = registry->trusted.count > 0;
    return 0;
}

int registry_client_use_key(struct registry_client *registry, const char *private_key_path,
                            struct error *err)
{
    if (key_load_private(private_key_path, &registry->key, err) < 0)
        return -1;
    registry->publisher.key = registry->key;
    if (registry->releases.is_checked && !keyring_find(&registry->trusted, key_id(registry->key)))
        return error_set(
            err, ERR_USAGE,
            "the key %s is not among those of --trust, so workers would ignore what it "
            "signs; give another --key, or add its .pub to --trust here and on the workers",
            key_id(registry->key));
    return 0;
}

void registry_client_done(struct registry_client *registry)
{
    releases_done(&registry->releases);
    kafka_reader_free(registry->reader);
    keyring_done(&registry->trusted);
    key_free(registry->key);
    kafka_options_done(&registry->kafka);
}

int registry_client_read(struct registry_client *registry, struct error *err)
{
    const struct registry_topic_source source = { registry->publisher.fleet,
                                                  registry->releases.is_checked ? &registry->trusted
                                                                                : NULL };
    if (!registry->reader &&
        registry_topic_open(&registry->kafka, source.fleet, &registry->reader, err) < 0)
        return -1;
    return registry_topic_follow(registry->reader, &source, releases_take, &registry->releases,
                                 err);
}

int registry_client_append(struct registry_client *registry, const char *unit_id,
                           struct slice record, struct error *err)
{
    struct topic_name topic = topic_name(registry->publisher.fleet, TOPIC_UNITS);
    const struct kafka_record whole = { topic.text, 0, .key = slice_of(unit_id), .value = record };
    if (kafka_send_one(&registry->kafka, &whole, err) < 0)
        return -1;
    return registry_client_read(registry, err);
}

const struct publication *registry_client_first_binding(const struct registry_client *registry,
                                                        const char *unit_id, int64_t version,
                                                        bool is_revocation)
{
    return releases_first(&registry->releases, unit_id, version, is_revocation,
                          registry->releases.is_checked ? NULL : key_id(registry->key));
}

static int read_rows(struct registry_client *registry, const char *unit_id, bool in_full,
                     struct json **ret_rows, struct error *err)
{
    if (registry_client_read(registry, err) < 0)
        return -1;
    *ret_rows = releases_describe(&registry->releases, unit_id, in_full);

    const char *signer = json_get_string(json_first(*ret_rows), "signer");
    bool is_in_doubt = false;
    JSON_FOR_EACH(row, *ret_rows)
        is_in_doubt |= !text_equal(json_get_string(row, "signer"), signer) ||
                       text_equal(json_get_string(row, "state"), "contested");
    if (is_in_doubt && !registry->releases.is_checked)
        fleet_notice(
            registry->fleet, NOTICE_INFO,
            "several keys have signed here; give the workers' --trust to see what they see");
    return 0;
}

int registry_list(struct registry_client *registry, const char *unit_id, struct json **ret_rows,
                  struct error *err)
{
    return read_rows(registry, unit_id, false, ret_rows, err);
}

static bool is_revoked(const struct json *row)
{
    return text_equal(json_get_string(row, "state"), "revoked");
}

int registry_show(struct registry_client *registry, const char *unit, struct json **ret_row,
                  struct error *err)
{
    int64_t version;
    AUTO_FREE char *id = request_split_unit(unit, &version);
    AUTO_JSON struct json *rows = NULL;
    if (read_rows(registry, id, true, &rows, err) < 0)
        return -1;

    const struct json *found = NULL;
    int64_t previous = 0;
    JSON_FOR_EACH(row, rows) {
        int64_t current = json_integer(json_get(row, "version"), 0);
        if (current == previous)
            continue; /* Another key's record of this version, which came later. */
        previous = current;
        if (version > 0 ? current == version : !found || is_revoked(found) || !is_revoked(row))
            found = row;
    }
    if (!found)
        return error_set(err, ERR_UNIT_NOT_FOUND,
                         "%.300s is not published; `runfleet unit list` shows what is", unit);
    *ret_row = json_copy(found);
    return 0;
}
