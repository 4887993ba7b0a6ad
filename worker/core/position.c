#include "worker/core/position.h"

#include <string.h>

#include "shared/base/text.h"

#define POSITION_SCHEMA "runfleet.position/1"

/* The records between two samples run again if the log is cut there. So the sample goes whose
 * neighbours are closest together, in proportion to their age. The oldest always stays. */
static void make_room(struct position *position, int64_t newest)
{
    struct sample *samples = position->samples;
    size_t chosen = 1;
    double least = 0;
    for (size_t i = 1; i + 1 < position->count; i++) {
        double span = (double)(samples[i + 1].offset - samples[i - 1].offset) /
                      (double)(newest - samples[i + 1].offset);
        if (i == 1 || span < least) {
            chosen = i;
            least = span;
        }
    }
    position->count--;
    memmove(&samples[chosen], &samples[chosen + 1], (position->count - chosen) * sizeof *samples);
}

void position_add(struct position *position, const struct kafka_record *record, int64_t unix_ms)
{
    position_cut(position, record->offset);
    if (position->count == POSITION_SAMPLES_MAX)
        make_room(position, record->offset);
    position->samples[position->count++] =
        (struct sample){ record->offset, fingerprint_of(record) };
    position->end = record->offset + 1;
    int64_t latest_ms = record->timestamp_ms > unix_ms ? record->timestamp_ms : unix_ms;
    if (latest_ms > position->latest_ms)
        position->latest_ms = latest_ms;
}

void position_cut(struct position *position, int64_t offset)
{
    while (position->count > 0 && position_newest(position)->offset >= offset) {
        position->count--;
        position->end = position->count > 0 ? position_newest(position)->offset + 1 : 0;
    }
    if (position->end > offset)
        position->end = offset;
}

const struct sample *position_newest(const struct position *position)
{
    return position->count > 0 ? &position->samples[position->count - 1] : NULL;
}

bool sample_matches(const struct sample *sample, const struct kafka_record *record)
{
    return record->offset == sample->offset &&
           text_equal(fingerprint_of(record).text, sample->fingerprint.text);
}

char *position_print(const struct position *position, int64_t finished)
{
    AUTO_JSON struct json *whole = json_new_object();
    json_put_string(whole, "schema", POSITION_SCHEMA);
    json_put_integer(whole, "finished", finished);
    json_put_integer(whole, "end", position->end);
    json_put_integer(whole, "latest_ms", position->latest_ms);
    struct json *samples = json_add(whole, "samples", json_new_array());
    for (size_t i = 0; i < position->count; i++) {
        struct json *pair = json_append(samples, json_new_array());
        json_append(pair, json_new_integer(position->samples[i].offset));
        json_append(pair, json_new_string(position->samples[i].fingerprint.text));
    }
    return json_print(whole, JSON_COMPACT);
}

static bool add_parsed(struct position *position, const struct json *pair)
{
    struct sample sample = { json_integer(json_first(pair), -1), { "" } };
    const char *text = json_string(json_at(pair, "/1"));
    const struct sample *before = position_newest(position);
    if (position->count == POSITION_SAMPLES_MAX || sample.offset >= position->end ||
        sample.offset <= (before ? before->offset : -1) || !text ||
        strlen(text) != sizeof sample.fingerprint.text - 1)
        return false;
    memcpy(sample.fingerprint.text, text, sizeof sample.fingerprint.text);
    position->samples[position->count++] = sample;
    return true;
}

int64_t position_parse(struct slice text, struct position *ret_position)
{
    AUTO_JSON struct json *whole = NULL;
    if (json_parse(text, &whole, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(whole, "schema"), POSITION_SCHEMA))
        return -1;
    struct position position = {
        .end = json_integer(json_get(whole, "end"), -1),
        .latest_ms = json_integer(json_get(whole, "latest_ms"), -1),
    };
    JSON_FOR_EACH(pair, json_get(whole, "samples"))
        if (!add_parsed(&position, pair))
            return -1;
    if (position.count == 0 || position.latest_ms < 0 || position.latest_ms == INT64_MAX)
        return -1;
    *ret_position = position;
    int64_t finished = json_integer(json_get(whole, "finished"), -1);
    return finished < 0 ? -1 : finished;
}
