#include "worker/core/handover.h"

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

char *handover_mark(const struct kafka_record *record)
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

void handover_take_notes(struct handover *handover, struct slice notes, int64_t committed)
{
    AUTO_JSON struct json *parsed = NULL;
    if (json_parse(notes, &parsed, &(struct error){ 0 }) < 0 || committed < 0 ||
        committed < json_integer(json_get(parsed, "base"), INT64_MAX) ||
        !is_in_order(json_get(parsed, "open")))
        return;
    handover->next_open = json_first(json_get(parsed, "open"));
    handover->notes = TAKE(parsed);
}

void handover_take_deaths(struct handover *handover, const char *mark, int64_t count)
{
    if (!handover->deaths)
        handover->deaths = json_new_object();
    json_add(handover->deaths, mark, json_new_integer(count));
}

void handover_take_kept(struct handover *handover, const char *mark, bool is_finished)
{
    if (!handover->kept)
        handover->kept = json_new_object();
    json_put_boolean(handover->kept, mark, is_finished);
}

static void forget_notes(struct handover *handover)
{
    json_free(TAKE(handover->notes));
    handover->next_open = NULL;
    handover->is_confirmed = false;
}

void handover_done(struct handover *handover)
{
    forget_notes(handover);
    json_free(TAKE(handover->deaths));
    json_free(TAKE(handover->kept));
}

int64_t handover_end(const struct handover *handover)
{
    return json_integer(json_get(handover->notes, "end"), 0);
}

int64_t handover_next_unfinished(const struct handover *handover)
{
    return handover->next_open ? offset_of(handover->next_open) : handover_end(handover);
}

static void consult_notes(struct handover *handover, const struct kafka_record *record,
                          struct past *past)
{
    while (handover->next_open && offset_of(handover->next_open) < record->offset)
        handover->next_open = json_next(handover->next_open);

    int64_t end = handover_end(handover);
    const struct json *entry = handover->next_open;
    if (offset_of(entry) != record->offset) {
        past->is_finished = handover->is_confirmed && record->offset < end;
    } else if (text_equal(json_string(json_at(entry, "/1")), fingerprint_of(record).text)) {
        handover->is_confirmed = true;
        handover->next_open = json_next(entry);
        past->attempts = json_integer(json_at(entry, "/2"), 0);
    } else {
        forget_notes(handover);
    }
    if (record->offset + 1 >= end)
        forget_notes(handover);
}

struct past handover_consult(struct handover *handover, const struct kafka_record *record)
{
    struct past past = { 0 };
    if (handover->notes)
        consult_notes(handover, record, &past);
    if (!past.is_finished && json_first(handover->kept)) {
        AUTO_FREE char *mark = handover_mark(record);
        AUTO_JSON struct json *is_finished = json_remove(handover->kept, mark);
        past.is_finished = json_is_true(is_finished);
        past.is_kept = is_finished && !past.is_finished;
    }
    if (past.is_finished)
        return past;

    if (json_first(handover->deaths)) {
        AUTO_FREE char *mark = handover_mark(record);
        AUTO_JSON struct json *count = json_remove(handover->deaths, mark);
        past.deaths = json_integer(count, 0);
    }
    past.is_watched = past.deaths > 0 || handover->suspects > 0;
    handover->suspects -= handover->suspects > 0;
    return past;
}
