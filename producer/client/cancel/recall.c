#include "producer/client/cancel/recall.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/control.h"

/* All that is remembered under one run id. */
struct cancelled_id {
    char *run_id;
    char *newest; /* The control record. */
    size_t count;
    bool is_pinned;
};

struct cancellation {
    struct link link;
    struct cancelled_id *id;
    size_t size;
};

static struct cancellation *oldest(const struct recall *recall)
{
    return LIST_FIRST(&recall->by_age, struct cancellation, link);
}

static void forget_oldest(struct recall *recall)
{
    AUTO_FREE struct cancellation *cancellation =
        LIST_POP(&recall->by_age, struct cancellation, link);
    struct cancelled_id *id = cancellation->id;
    recall->bytes -= cancellation->size;
    if (--id->count > 0)
        return;
    map_remove(&recall->by_run_id, slice_of(id->run_id));
    free(id->run_id);
    free(id->newest);
    free(id);
}

void recall_add(struct recall *recall, struct slice bytes)
{
    AUTO_JSON struct json *record = control_read(bytes, CONTROL_CANCEL);
    if (!record)
        return;
    const char *run_id = json_get_string(record, "run_id");
    struct cancelled_id *id = map_get(&recall->by_run_id, slice_of(run_id));
    if (!id) {
        map_put(&recall->by_run_id, slice_of(run_id), id = NEW(struct cancelled_id));
        id->run_id = string_copy(run_id);
    }
    free(id->newest);
    id->newest = memory_copy(bytes.data, bytes.size);
    id->count++;

    struct cancellation *cancellation = NEW(struct cancellation);
    *cancellation = (struct cancellation){ .id = id, .size = bytes.size };
    list_append(&recall->by_age, &cancellation->link);
    recall->bytes += bytes.size;
    while (recall->by_age.count > CANCELS_MAX || recall->bytes > CANCELS_BYTES_MAX)
        forget_oldest(recall);
}

void recall_done(struct recall *recall)
{
    while (oldest(recall))
        forget_oldest(recall);
}

/* Only the workers know for sure which tenant a topic has. */
bool recall_covers(const struct recall *recall, const char *origin_topic, const char *run_id,
                   const struct kafka_record *record)
{
    const struct cancelled_id *id = map_get(&recall->by_run_id, slice_of(run_id));
    AUTO_JSON struct json *newest = id ? control_read(slice_of(id->newest), CONTROL_CANCEL) : NULL;
    const char *topic = json_get_string(newest, "topic");
    return newest && !json_get_string(newest, "tenant") &&
           (!topic || text_equal(topic, origin_topic)) && !control_is_overruled(newest, record);
}

bool recall_has_room(const struct recall *recall, size_t count, size_t bytes)
{
    return recall->by_age.count + count <= (size_t)CANCELS_MAX / 100 * RECALL_SHARE_PERCENT &&
           recall->bytes + bytes <= CANCELS_BYTES_MAX / 100 * RECALL_SHARE_PERCENT;
}

void recall_pin(struct recall *recall, const char *run_id, const struct kafka_record *record)
{
    struct cancelled_id *id = map_get(&recall->by_run_id, slice_of(run_id));
    AUTO_JSON struct json *newest = id ? control_read(slice_of(id->newest), CONTROL_CANCEL) : NULL;
    if (id && !control_is_overruled(newest, record))
        id->is_pinned = true;
}

void recall_drop_spent(struct recall *recall)
{
    while (oldest(recall) && !oldest(recall)->id->is_pinned)
        forget_oldest(recall);
}
