#include "shared/record/control.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/run_id.h"

struct json *control_new(const char *action, const char *run_id, const char *operator_name)
{
    struct json *record = json_new_object();
    json_put_string(record, "schema", CONTROL_SCHEMA);
    json_put_string(record, "action", action);
    json_put_string(record, "run_id", run_id);
    json_put_string(record, "time", clock_format(clock_unix_ms()).text);
    json_put_string(record, "operator", operator_name);
    return record;
}

struct json *control_read(struct slice bytes, const char *action)
{
    AUTO_JSON struct json *record = NULL;
    if (bytes.size > CONTROL_BYTES_MAX || json_parse(bytes, &record, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(record, "schema"), CONTROL_SCHEMA) ||
        !text_equal(json_get_string(record, "action"), action) ||
        !run_id_is_sound(slice_of(json_get_string(record, "run_id"))))
        return NULL;
    return TAKE(record);
}

bool control_is_overruled(const struct json *cancellation, const struct kafka_record *record)
{
    const char *time = json_get_string(cancellation, "time");
    int64_t cancelled_ms;
    return time && kafka_record_header(record, HEADER_REDRIVE).data &&
           clock_parse(time, &cancelled_ms, NULL) && cancelled_ms < record->timestamp_ms;
}
