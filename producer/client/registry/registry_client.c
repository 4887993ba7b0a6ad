#include "producer/client/registry/registry_client.h"

#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

int registry_client_open(const struct settings *settings, struct registry_client *registry,
                         struct error *err)
{
    registry->publisher.fleet = settings_text(settings, SETTING_FLEET);
    if (kafka_options_for_command(settings, &registry->kafka, err) < 0 ||
        keyring_load(&registry->trusted, settings_list(settings, SETTING_TRUST), err) < 0)
        return -1;
    registry->releases.is_checked = registry->trusted.count > 0;
    if (!settings->accepted[SETTING_SIGNING_KEY])
        return 0;

    if (settings_require(settings, SETTING_SIGNING_KEY, err) < 0 ||
        key_load_private(settings_text(settings, SETTING_SIGNING_KEY), &registry->key, err) < 0)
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
