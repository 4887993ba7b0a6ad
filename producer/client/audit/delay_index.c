#include "producer/client/audit/delay_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "producer/client/audit/filter.h"
#include "shared/record/delayed.h"

struct digest request_name(const char *topic, int64_t partition, int64_t offset,
                           const char *request_digest)
{
    AUTO_FREE char *text = string_format("%s %" PRId64 " %" PRId64 " %s", topic ? topic : "",
                                         partition, offset, request_digest ? request_digest : "");
    return digest_of(slice_of(text));
}

void delay_index_take_copy(struct delay_index *index, const struct kafka_record *record)
{
    AUTO_FREE struct digest *replaced = map_remove(&index->names, record->key);
    if (replaced)
        map_remove(&index->waiting, slice_of(replaced->text));
    AUTO_FREE struct kafka_record *origin = delayed_open(record);
    if (!origin)
        return;
    struct digest *name = NEW(struct digest);
    *name = request_name(origin->topic, origin->partition, origin->offset,
                         digest_of(origin->value).text);
    map_put(&index->names, record->key, name);
    map_put(&index->waiting, slice_of(name->text), index);
}

static void audited_delay_free(void *value)
{
    struct audited_delay *delay = value;
    if (!delay)
        return;
    free(delay->topic);
    free(delay->run_id);
    free(delay);
}

void delay_index_take_event(struct delay_index *index, const struct json *event)
{
    const struct json *source = json_get(event, "source");
    if (!json_get_string(source, "topic"))
        return;
    struct audited_delay *delay = NEW(struct audited_delay);
    *delay = (struct audited_delay){
        .topic = string_copy(json_get_string(source, "topic")),
        .run_id = string_copy(json_get_string(event, "run_id")),
        .partition = json_integer(json_get(source, "partition"), -1),
        .offset = json_integer(json_get(source, "offset"), -1),
        .element = record_element(event),
    };
    delay->name = request_name(delay->topic, delay->partition, delay->offset,
                               json_get_string(event, "request_digest"));
    audited_delay_free(map_put(&index->audited, slice_of(delay->name.text), delay));
}

void delay_index_done(struct delay_index *index)
{
    map_clear(&index->names, free);
    map_done(&index->waiting);
    map_clear(&index->audited, audited_delay_free);
}

bool delay_index_has_copy(const struct delay_index *index, const struct digest *name)
{
    return map_get(&index->waiting, slice_of(name->text)) != NULL;
}

bool delay_index_has_event(const struct delay_index *index, const struct digest *name)
{
    return map_get(&index->audited, slice_of(name->text)) != NULL;
}
