#include "producer/registry/desk.h"

#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

int desk_open(const struct settings *settings, struct desk *desk, struct error *err)
{
    desk->publisher.fleet = settings_text(settings, SETTING_FLEET);
    if (kafka_options_for_command(settings, &desk->kafka, err) < 0 ||
        keyring_load(&desk->trusted, settings_list(settings, SETTING_TRUST), err) < 0)
        return -1;
    desk->standings.is_checked = desk->trusted.count > 0;
    if (!settings->accepted[SETTING_SIGNING_KEY])
        return 0;

    if (settings_require(settings, SETTING_SIGNING_KEY, err) < 0 ||
        key_load_private(settings_text(settings, SETTING_SIGNING_KEY), &desk->key, err) < 0)
        return -1;
    desk->publisher.key = desk->key;
    if (desk->standings.is_checked && !keyring_find(&desk->trusted, key_id(desk->key)))
        return error_set(
            err, ERR_USAGE,
            "the key %s is not among those of --trust, so workers would ignore what it "
            "signs; give another --key, or add its .pub to --trust here and on the workers",
            key_id(desk->key));
    return 0;
}

void desk_done(struct desk *desk)
{
    standings_done(&desk->standings);
    kafka_reader_free(desk->reader);
    keyring_done(&desk->trusted);
    key_free(desk->key);
    kafka_options_done(&desk->kafka);
}

int desk_read(struct desk *desk, struct error *err)
{
    const struct ledger_source source = { desk->publisher.fleet,
                                          desk->standings.is_checked ? &desk->trusted : NULL };
    if (!desk->reader && ledger_open(&desk->kafka, source.fleet, &desk->reader, err) < 0)
        return -1;
    return ledger_follow(desk->reader, &source, standings_take, &desk->standings, err);
}

int desk_append(struct desk *desk, const char *unit_id, struct slice record, struct error *err)
{
    struct topic_name topic = topic_name(desk->publisher.fleet, TOPIC_UNITS);
    const struct kafka_record whole = { topic.text, 0, .key = slice_of(unit_id), .value = record };
    if (kafka_send_one(&desk->kafka, &whole, err) < 0)
        return -1;
    return desk_read(desk, err);
}

const struct publication *desk_binding(const struct desk *desk, const char *unit_id,
                                       int64_t version, bool is_revocation)
{
    return standings_first(&desk->standings, unit_id, version, is_revocation,
                           desk->standings.is_checked ? NULL : key_id(desk->key));
}
