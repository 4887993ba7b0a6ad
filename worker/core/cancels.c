#include "worker/core/cancels.h"

#include <stdlib.h>

#include "shared/record/control.h"
#include "worker/core/fingerprint.h"

struct cancel {
    struct link link;
    char *key;
    char *record;
    size_t size;
    size_t edition;
    uint32_t hash;
};

/* No tenant or topic has the name "", which so stands for all of them. */
static char *key_of(const char *tenant, const char *topic, const char *run_id)
{
    return string_format("%s\xFF%s\xFF%s", tenant ? tenant : "", topic ? topic : "", run_id);
}

static void forget(struct cancels *cancels, struct cancel *cancel)
{
    if (!cancel)
        return;
    map_remove(&cancels->by_run, slice_of(cancel->key));
    link_remove(&cancel->link);
    cancels->bytes -= cancel->size;
    free(cancel->key);
    free(cancel->record);
    free(cancel);
}

bool cancels_add(struct cancels *cancels, struct slice record)
{
    AUTO_JSON struct json *read = control_read(record, CONTROL_CANCEL);
    if (!read)
        return false;

    struct cancel *cancel = NEW(struct cancel);
    const char *tenant = json_get_string(read, "tenant");
    cancel->key = key_of(tenant, tenant ? NULL : json_get_string(read, "topic"),
                         json_get_string(read, "run_id"));
    cancel->record = memory_copy(record.data, record.size);
    cancel->size = record.size;
    cancel->hash = cancels_hash(json_get_string(read, "run_id"));
    forget(cancels, map_get(&cancels->by_run, slice_of(cancel->key)));
    map_put(&cancels->by_run, slice_of(cancel->key), cancel);
    list_append(&cancels->by_age, &cancel->link);
    cancels->bytes += cancel->size;
    cancel->edition = ++cancels->edition;
    free(TAKE(cancels->hashes));
    while (cancels->by_age.count > CANCELS_MAX || cancels->bytes > CANCELS_BYTES_MAX)
        forget(cancels, LIST_FIRST(&cancels->by_age, struct cancel, link));
    return true;
}

struct json *cancels_find(const struct cancels *cancels, const char *tenant, const char *topic,
                          const char *run_id)
{
    const struct {
        const char *tenant, *topic;
    } scopes[] = { { tenant, NULL }, { NULL, topic }, { NULL, NULL } };
    const struct cancel *newest = NULL;
    for (size_t i = 0; cancels->by_age.first && i < ARRAY_LENGTH(scopes); i++) {
        AUTO_FREE char *key = key_of(scopes[i].tenant, scopes[i].topic, run_id);
        const struct cancel *cancel = map_get(&cancels->by_run, slice_of(key));
        if (cancel && (!newest || cancel->edition > newest->edition))
            newest = cancel;
    }
    return newest ? control_read(slice_of(newest->record), CONTROL_CANCEL) : NULL;
}

uint32_t cancels_hash(const char *run_id)
{
    return (uint32_t)short_hash(slice_of(run_id));
}

static int compare_hashes(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool cancels_may_have(struct cancels *cancels, uint32_t hash)
{
    if (!cancels->hashes) {
        size_t count = 0;
        cancels->hashes = memory_zeroed(cancels->by_age.count + 1, sizeof hash);
        LIST_FOR_EACH(cancel, &cancels->by_age, struct cancel, link)
            cancels->hashes[count++] = cancel->hash;
        qsort(cancels->hashes, count, sizeof hash, compare_hashes);
    }
    return bsearch(&hash, cancels->hashes, cancels->by_age.count, sizeof hash, compare_hashes);
}

void cancels_done(struct cancels *cancels)
{
    free(TAKE(cancels->hashes));
    while (cancels->by_age.first)
        forget(cancels, LIST_FIRST(&cancels->by_age, struct cancel, link));
}
