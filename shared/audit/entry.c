#include "shared/audit/entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"

static bool skip(struct slice *rest, const char *literal)
{
    if (!slice_starts_with(*rest, literal))
        return false;
    *rest = slice_from(*rest, strlen(literal));
    return true;
}

/* Takes what lies before `end`, and `end`, if the first fits into `size` bytes with its NUL. */
static bool take(struct slice *rest, char end, char *out, size_t size)
{
    const char *found = memchr(rest->data, end, rest->size < size ? rest->size : size);
    if (!found)
        return false;
    size_t length = (size_t)(found - rest->data);
    memcpy(out, rest->data, length);
    out[length] = '\0';
    *rest = slice_from(*rest, length + 1);
    return strlen(out) == length && !memchr(out, '\\', length);
}

static bool read_start(struct slice rest, struct audit_entry *entry)
{
    char seq[20];
    return skip(&rest, "{\"schema\":\"" AUDIT_SCHEMA "\",\"chain\":\"") &&
           take(&rest, '"', entry->chain.text, sizeof entry->chain) && skip(&rest, ",\"seq\":") &&
           take(&rest, ',', seq, sizeof seq) && text_to_integer(seq, &entry->seq) &&
           (skip(&rest, "\"prev\":null") ||
            (skip(&rest, "\"prev\":\"") &&
             take(&rest, '"', entry->prev.text, sizeof entry->prev))) &&
           skip(&rest, ",\"event\":\"") && take(&rest, '"', entry->event, sizeof entry->event);
}

static void copy_if_it_fits(char *out, size_t size, const char *text)
{
    snprintf(out, size, "%s", text && strlen(text) < size ? text : "");
}

static int read_whole(struct audit_entry *entry, struct error *err)
{
    AUTO_JSON struct json *record = NULL;
    if (json_parse_record(entry->bytes, &record, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "this is not a record of " AUDIT_SCHEMA);
    bool is_ours = text_equal(json_get_string(record, "schema"), AUDIT_SCHEMA);
    copy_if_it_fits(entry->chain.text, sizeof entry->chain, json_get_string(record, "chain"));
    copy_if_it_fits(entry->prev.text, sizeof entry->prev, json_get_string(record, "prev"));
    copy_if_it_fits(entry->event, sizeof entry->event, json_get_string(record, "event"));
    entry->seq = is_ours ? json_integer(json_get(record, "seq"), -1) : -1;
    return 0;
}

int audit_entry_read(struct slice bytes, struct place place, struct audit_entry *entry,
                     struct error *err)
{
    *entry = (struct audit_entry){ bytes, place, .digest = digest_of(bytes) };
    if (!read_start(bytes, entry) && read_whole(entry, err) < 0)
        return -1;
    if (!text_is_hex(entry->chain.text, sizeof entry->chain - 1) || entry->seq < 0 ||
        entry->seq == INT64_MAX)
        return error_set(err, ERR_MALFORMED, "this is not a record of " AUDIT_SCHEMA);
    return 0;
}

bool audit_entry_is(const struct audit_entry *entry, const char *event)
{
    return strcmp(entry->event, event) == 0;
}

struct audit_entry *audit_entry_copy(const struct audit_entry *entry)
{
    struct audit_entry *copy = memory_resize(NULL, sizeof *entry + entry->bytes.size, 1);
    *copy = *entry;
    copy->bytes.data = memcpy(copy + 1, entry->bytes.data, entry->bytes.size);
    return copy;
}

void place_describe(const struct place *place, struct json *object)
{
    AUTO_FREE char *text = NULL;
    if (place && place->partition < 0)
        text = string_format("line %" PRId64, place->offset);
    else if (place)
        text = string_format("partition %" PRId32 ", offset %" PRId64, place->partition,
                             place->offset);
    json_put_string(object, "place", text);
    if (place && place->partition >= 0)
        json_put_integer(object, "partition", place->partition);
    if (place)
        json_put_integer(object, place->partition < 0 ? "line" : "offset", place->offset);
}

int64_t record_time_ms(const struct json *record)
{
    const char *text = json_get_string(record, "time");
    int64_t time_ms;
    return text && clock_parse(text, &time_ms, NULL) ? time_ms : INT64_MIN;
}
