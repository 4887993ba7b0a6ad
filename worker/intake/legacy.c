#include "worker/intake/legacy.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define SAMPLE_BYTES KIB

static void add_sample(struct buffer *text, struct slice bytes)
{
    buffer_printf(text, " %zu ", bytes.size);
    buffer_add(text, bytes.data, bytes.size < SAMPLE_BYTES ? bytes.size : SAMPLE_BYTES);
}

struct fingerprint fingerprint_of(const struct kafka_record *record)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "%" PRId64, record->timestamp_ms);
    add_sample(&text, record->key);
    add_sample(&text, record->value);
    struct fingerprint fingerprint = { "" };
    memcpy(fingerprint.text, digest_of(buffer_slice(&text)).text, sizeof fingerprint.text - 1);
    return fingerprint;
}

char *legacy_mark(const struct kafka_record *record)
{
    return string_format("%" PRId64 ":%s", record->offset, fingerprint_of(record).text);
}

static int64_t offset_of(const struct json *entry)
{
    return json_integer(json_first(entry), -1);
}

static bool is_in_order(const struct json *open)
{
    int64_t last = -1;
    JSON_FOR_EACH(entry, open) {
        if (offset_of(entry) <= last)
            return false;
        last = offset_of(entry);
    }
    return true;
}

void legacy_take_notes(struct legacy *legacy, struct slice notes, int64_t committed)
{
    AUTO_JSON struct json *parsed = NULL;
    if (json_parse(notes, &parsed, &(struct error){ 0 }) < 0 || committed < 0 ||
        committed < json_integer(json_get(parsed, "base"), INT64_MAX) ||
        !is_in_order(json_get(parsed, "open")))
        return;
    legacy->next_open = json_first(json_get(parsed, "open"));
    legacy->notes = TAKE(parsed);
}

void legacy_take_deaths(struct legacy *legacy, const char *mark, int64_t count)
{
    if (!legacy->deaths)
        legacy->deaths = json_new_object();
    json_add(legacy->deaths, mark, json_new_integer(count));
}

void legacy_take_kept(struct legacy *legacy, const char *mark, bool is_finished)
{
    if (!legacy->kept)
        legacy->kept = json_new_object();
    json_put_boolean(legacy->kept, mark, is_finished);
}

static void forget_notes(struct legacy *legacy)
{
    json_free(TAKE(legacy->notes));
    legacy->next_open = NULL;
    legacy->is_confirmed = false;
}

void legacy_done(struct legacy *legacy)
{
    forget_notes(legacy);
    json_free(TAKE(legacy->deaths));
    json_free(TAKE(legacy->kept));
}

int64_t legacy_end(const struct legacy *legacy)
{
    return json_integer(json_get(legacy->notes, "end"), 0);
}

int64_t legacy_next_unfinished(const struct legacy *legacy)
{
    return legacy->next_open ? offset_of(legacy->next_open) : legacy_end(legacy);
}

static void consult_notes(struct legacy *legacy, const struct kafka_record *record,
                          struct past *past)
{
    while (legacy->next_open && offset_of(legacy->next_open) < record->offset)
        legacy->next_open = json_next(legacy->next_open);

    int64_t end = legacy_end(legacy);
    const struct json *entry = legacy->next_open;
    if (offset_of(entry) != record->offset) {
        past->is_finished = legacy->is_confirmed && record->offset < end;
    } else if (text_equal(json_string(json_at(entry, "/1")), fingerprint_of(record).text)) {
        legacy->is_confirmed = true;
        legacy->next_open = json_next(entry);
        past->attempts = json_integer(json_at(entry, "/2"), 0);
    } else {
        forget_notes(legacy);
    }
    if (record->offset + 1 >= end)
        forget_notes(legacy);
}

struct past legacy_consult(struct legacy *legacy, const struct kafka_record *record)
{
    struct past past = { 0 };
    if (legacy->notes)
        consult_notes(legacy, record, &past);
    if (!past.is_finished && json_first(legacy->kept)) {
        AUTO_FREE char *mark = legacy_mark(record);
        AUTO_JSON struct json *is_finished = json_remove(legacy->kept, mark);
        past.is_finished = json_is_true(is_finished);
        past.is_kept = is_finished && !past.is_finished;
    }
    if (past.is_finished)
        return past;

    if (json_first(legacy->deaths)) {
        AUTO_FREE char *mark = legacy_mark(record);
        AUTO_JSON struct json *count = json_remove(legacy->deaths, mark);
        past.deaths = json_integer(count, 0);
    }
    past.is_watched = past.deaths > 0 || legacy->suspects > 0;
    legacy->suspects -= legacy->suspects > 0;
    return past;
}
