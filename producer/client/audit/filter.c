#include "producer/client/audit/filter.h"

#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/parent.h"
#include "shared/record/request.h"

const char *record_unit_id(const struct json *record)
{
    const char *id = json_get_string(record, "unit_id");
    return id ? id : json_string(json_at(record, "/unit/id"));
}

int64_t record_element(const struct json *record)
{
    const struct parent parent = parent_from_json(record);
    return parent_is_set(&parent) && parent.count <= ELEMENTS_MAX ? (int64_t)parent.index : -1;
}

const char *record_parent_id(const struct json *record)
{
    return record_element(record) < 0 ? NULL : json_string(json_at(record, "/parent/run_id"));
}

static bool is_among(const struct strings *wanted, const char *value)
{
    return wanted->count == 0 || (value && strings_contain(wanted, value));
}

static bool admits_unit(const struct filter *filter, const struct json *record)
{
    const struct strings *wanted = &filter->units;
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
    return is_among(&filter->statuses, status);
}

bool filter_admits_the_rest(const struct filter *filter, const struct json *record)
{
    int64_t time_ms = record_time_ms(record);
    return time_ms >= filter->period.since_ms && time_ms < filter->period.until_ms &&
           (is_among(&filter->run_ids, json_get_string(record, "run_id")) ||
            is_among(&filter->run_ids, record_parent_id(record))) &&
           is_among(&filter->tenants, json_get_string(record, "tenant")) &&
           is_among(&filter->events, json_get_string(record, "event")) &&
           admits_unit(filter, record);
}

bool filter_admits(const struct filter *filter, const struct json *record)
{
    return filter_admits_status(filter, json_get_string(record, "status")) &&
           filter_admits_the_rest(filter, record);
}
