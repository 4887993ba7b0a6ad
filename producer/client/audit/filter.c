#include "producer/client/audit/filter.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/request.h"

int filter_read_time(const struct settings *settings, enum setting_id id, int64_t *ret_ms,
                     struct error *err)
{
    const char *text = settings_text(settings, id);
    if (text && !clock_parse(text, ret_ms, NULL))
        return error_set(err, ERR_USAGE,
                         "--%s \"%.60s\" is not a time; write 2030-01-31, 2030-01-31T12:00 or "
                         "2030-01-31T12:00:00+01:00",
                         setting_table[id].name, text);
    return 0;
}

int filter_read(const struct settings *settings, struct filter *filter, struct error *err)
{
    *filter = (struct filter){ settings, ALL_TIME, false };
    static const enum setting_id all[] = { FILTER_SETTINGS };
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        filter->is_set |= settings->given[all[i]];
    if (filter_read_time(settings, SETTING_SINCE, &filter->period.since_ms, err) < 0 ||
        filter_read_time(settings, SETTING_UNTIL, &filter->period.until_ms, err) < 0)
        return -1;
    if (filter->period.since_ms >= filter->period.until_ms)
        return error_set(err, ERR_USAGE,
                         "--until must be after --since; it is the first moment that is left out");
    return 0;
}

const char *record_unit_id(const struct json *record)
{
    const char *id = json_get_string(record, "unit_id");
    return id ? id : json_string(json_at(record, "/unit/id"));
}

static bool is_among(const struct filter *filter, enum setting_id id, const char *value)
{
    const struct strings *wanted = settings_list(filter->settings, id);
    return wanted->count == 0 || (value && strings_contain(wanted, value));
}

static bool admits_unit(const struct filter *filter, const struct json *record)
{
    const struct strings *wanted = settings_list(filter->settings, SETTING_ONLY_UNIT);
    for (size_t i = 0; i < wanted->count; i++) {
        int64_t version;
        AUTO_FREE char *id = request_split_unit(wanted->items[i], &version);
        if (text_equal(id, record_unit_id(record)) &&
            (version == 0 || version == json_integer(json_at(record, "/unit/version"), 0)))
            return true;
    }
    return wanted->count == 0;
}

bool filter_admits_status(const struct filter *filter, const char *status)
{
    return is_among(filter, SETTING_ONLY_STATUS, status);
}

bool filter_admits_the_rest(const struct filter *filter, const struct json *record)
{
    int64_t time_ms = record_time_ms(record);
    return time_ms >= filter->period.since_ms && time_ms < filter->period.until_ms &&
           is_among(filter, SETTING_ONLY_RUN, json_get_string(record, "run_id")) &&
           is_among(filter, SETTING_ONLY_TENANT, json_get_string(record, "tenant")) &&
           is_among(filter, SETTING_ONLY_EVENT, json_get_string(record, "event")) &&
           admits_unit(filter, record);
}

bool filter_admits(const struct filter *filter, const struct json *record)
{
    return filter_admits_status(filter, json_get_string(record, "status")) &&
           filter_admits_the_rest(filter, record);
}
