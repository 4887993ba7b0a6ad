#include "worker/core/kept.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "worker/core/handover.h"
#include "worker/core/ledger.h"

#define LEASE_SUFFIX ":kept"
#define KEY_PREFIX "key:"
#define TRIED_PREFIX "tried:"

static char present_in_set;

static char *name_key(const struct kafka_record *record, size_t element)
{
    const struct digest hash = digest_of(record->key);
    return element == WHOLE_RECORD ? string_format("%.16s" LEASE_SUFFIX, hash.text)
                                   : string_format("%.16s#%zu" LEASE_SUFFIX, hash.text, element);
}

char *kept_name_progress(const struct kafka_record *record)
{
    AUTO_FREE char *mark = handover_mark(record, WHOLE_RECORD);
    return string_format(TRIED_PREFIX "%s#all", mark);
}

char *kept_name(enum kept_field field, const struct kafka_record *record, size_t element)
{
    AUTO_FREE char *subject =
        field == KEPT_KEY ? name_key(record, element) : handover_mark(record, element);
    switch (field) {
    case KEPT_RECORD:
        return string_format("%s" LEASE_SUFFIX, subject);
    case KEPT_KEY:
        return string_format(KEY_PREFIX "%" PRId64 ":%s", record->offset, subject);
    case KEPT_TRIED:
        return string_format(TRIED_PREFIX "%s", subject);
    }
    abort();
}

static int64_t number_at(const struct kept *kept, const char *name)
{
    const char *text = map_get(&kept->fields, slice_of(name));
    return text ? strtoll(text, NULL, 10) : 0;
}

bool kept_add(struct kept *kept, const char *name, const char *value)
{
    bool is_key = text_after(name, KEY_PREFIX) != NULL;
    bool is_tried = text_after(name, TRIED_PREFIX) != NULL;
    if (!is_tried && !strstr(name, LEASE_SUFFIX))
        return false;

    const char *digits = is_key || is_tried ? strchr(name, ':') + 1 : name;
    char *rest = NULL;
    int64_t offset = strtoll(digits, &rest, 10);
    if (*rest != ':' || offset == INT64_MAX)
        return true;
    bool is_copy = offset >= COPY_PLACES;
    if (offset >= kept->end && !is_copy)
        kept->end = offset + 1;
    if (!is_key) {
        free(map_put(&kept->fields, slice_of(name), string_copy(value)));
        return true;
    }
    /* The lease of any element counts as one on its record's key. */
    AUTO_FREE char *key =
        string_format("%.*s" LEASE_SUFFIX, (int)strcspn(rest + 1, "#:"), rest + 1);
    map_put(&kept->leased_keys, slice_of(key), &present_in_set);
    if (is_copy)
        map_put(&kept->keys_of_copies, slice_of(key), &present_in_set);
    else if (offset > number_at(kept, key))
        free(map_put(&kept->fields, slice_of(key), string_copy(digits)));
    return true;
}

static bool is_key_leased(const struct kept *kept, const struct kafka_record *record)
{
    AUTO_FREE char *name = name_key(record, WHOLE_RECORD);
    const struct map *keys =
        record->offset >= COPY_PLACES ? &kept->leased_keys : &kept->keys_of_copies;
    return record->offset < number_at(kept, name) || map_get(keys, slice_of(name));
}

struct kept_state kept_consult_element(const struct kept *kept, const struct kafka_record *record,
                                       size_t element)
{
    if (kept->fields.count == 0)
        return (struct kept_state){ 0 };
    AUTO_FREE char *own = kept_name(KEPT_RECORD, record, element);
    AUTO_FREE char *tried = kept_name(KEPT_TRIED, record, element);
    const char *lease = map_get(&kept->fields, slice_of(own));
    if (text_equal(lease, KEPT_FINISHED))
        return (struct kept_state){ .is_finished = true };
    return (struct kept_state){ .must_wait = lease != NULL, .attempts = number_at(kept, tried) };
}

struct kept_state kept_consult(const struct kept *kept, const struct kafka_record *record)
{
    bool has_key = record->key.size > 0;
    bool is_copy = record->offset >= COPY_PLACES;
    if (record->offset >= kept->end && kept->keys_of_copies.count == 0 &&
        !(is_copy && kept->fields.count + kept->leased_keys.count > 0))
        return (struct kept_state){ .must_wait = has_key && kept->is_unknown };

    struct kept_state state = kept_consult_element(kept, record, WHOLE_RECORD);
    state.must_wait |= !state.is_finished && has_key && is_key_leased(kept, record);
    return state;
}

void kept_refresh(struct kept *kept, struct kept *present)
{
    map_done(&kept->leased_keys);
    map_done(&kept->keys_of_copies);
    kept->leased_keys = present->leased_keys;
    kept->keys_of_copies = present->keys_of_copies;
    present->leased_keys = present->keys_of_copies = (struct map){ 0 };
}

void kept_done(struct kept *kept)
{
    map_done(&kept->leased_keys);
    map_done(&kept->keys_of_copies);
    map_clear(&kept->fields, free);
    *kept = (struct kept){ 0 };
}
