#include "shared/policy/record_file.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/record/envelope.h"
#include "shared/record/large.h"
#include "shared/record/saved_record.h"

/* Indentation may make a request this long, and base64 a saved record. */
#define INDENTED_BYTES_MAX (8 * MIB)

/* Text is no JSON, and where a record is a list, a line's list is not one of several records. */
static bool is_read_by_lines(const struct binding *binding)
{
    for (size_t i = 0; i < binding->route_count; i++)
        if (text_equal(binding->routes[i].for_each, ""))
            return true;
    return binding->format == FORMAT_TEXT;
}

int record_file_feed(struct record_file *self, struct slice part, struct error *err)
{
    self->items.limit = INDENTED_BYTES_MAX;
    self->items.is_by_lines = self->policy->binding && is_read_by_lines(self->policy->binding);
    return sequence_feed(&self->items, part, err);
}

/* No JSON string spans lines, so this changes no value. It keeps enough of a record that is still
 * too large to have that refused. */
static void add_without_indentation(struct buffer *out, struct slice text, size_t limit)
{
    bool is_line_start = false;
    for (size_t i = 0; i < text.size && out->size <= limit; i++) {
        char byte = text.data[i];
        if (!is_line_start || (byte != ' ' && byte != '\t')) {
            buffer_add_char(out, byte);
            is_line_start = byte == '\n';
        }
    }
}

static struct kafka_record *take_as_value(const struct binding *binding, struct kafka_record record,
                                          struct slice text)
{
    size_t limit = binding ? ENCODED_BYTES_MAX : RECORD_BYTES_MAX;
    AUTO_BUFFER struct buffer shorter = { 0 };
    if (text.size > limit)
        add_without_indentation(&shorter, text, limit);
    record.value = shorter.size > 0 ? buffer_slice(&shorter) : text;
    return kafka_record_copy(&record);
}

/* Rewrites a member of an envelope, which is as pointers see it, into its bytes. */
static int encode_part(struct json *envelope, const char *name, enum format format,
                       struct error *err)
{
    const struct json *part = json_get(envelope, name);
    if (!json_is_set(part) || format == FORMAT_BYTES)
        return 0;
    if (format != FORMAT_TEXT) {
        AUTO_FREE char *text = json_print(part, JSON_COMPACT);
        json_put(envelope, name, envelope_wrap_bytes(slice_of(text)));
    } else if (json_count(part) == 1 && json_get_string(part, "text")) {
        json_put(envelope, name, json_copy(json_get(part, "text")));
    } else if (!json_string(part)) {
        return error_set(err, ERR_INVALID_REQUEST,
                         "`%s` has the format `text`; write it as a string, or as {\"text\": "
                         "\"...\"}",
                         name);
    }
    return 0;
}

static const char *find_stranger(const struct json *line)
{
    JSON_FOR_EACH(member, line)
        if (text_choice(json_key(member), envelope_members) < 0)
            return json_key(member);
    return NULL;
}

/* A line that only resembles an envelope counts as one, so that it is refused and not misread. */
static bool is_envelope(const struct json *line)
{
    return json_type(line) == JSON_OBJECT &&
           (json_get(line, "value") || (json_first(line) && !find_stranger(line)));
}

static int read_envelope(const struct binding *binding, struct json *envelope,
                         struct kafka_record place, struct kafka_record **ret_record,
                         struct error *err)
{
    struct suggestion meant = { .word = find_stranger(envelope) };
    for (const char *const *name = envelope_members; meant.word && *name; name++)
        suggestion_offer(&meant, *name);
    if (meant.best)
        return error_set(err, ERR_INVALID_REQUEST, "an envelope has no `%.80s`; did you mean `%s`?",
                         meant.word, meant.best);
    if (meant.word)
        return error_set(err, ERR_INVALID_REQUEST,
                         "a line with `value` is an envelope, which has no `%.80s`; if the whole "
                         "line is the record's value, write {\"value\": LINE}",
                         meant.word);

    if (encode_part(envelope, "value", binding->format, err) < 0 ||
        (binding->has_key_format && encode_part(envelope, "key", binding->key_format, err) < 0))
        return -1;
    return saved_record_read(envelope, &place, ret_record, err);
}

static int read_saved(const struct record_file *self, const struct json *line,
                      const struct kafka_record *place, struct kafka_record **ret_record,
                      struct error *err)
{
    const char *topic = json_get_string(line, "topic");
    if (topic && !self->is_topic_named && !text_equal(topic, place->topic))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record was saved from another topic; give --topic %.249s", topic);
    return saved_record_read(line, place, ret_record, err);
}

static int read_item(const struct record_file *self, struct slice text, struct kafka_record place,
                     struct kafka_record **ret_record, struct error *err)
{
    const struct binding *binding = self->policy->binding;
    bool has_envelope = binding && binding->has_envelope;
    bool has_bytes = binding && binding->format == FORMAT_BYTES;
    AUTO_JSON struct json *line = NULL;
    /* A usual line is parsed only once, by whoever takes the record. */
    if (has_envelope || has_bytes || memmem(text.data, text.size, "runfleet.record", 15))
        large_value_parse(text, &line, err);
    if (saved_record_is_meant(line))
        return read_saved(self, line, &place, ret_record, err);
    if (!line && slice_starts_with(text, "{\"schema\":\"" SAVED_RECORD_FAMILY))
        return error_wrap(err, ERR_INVALID_REQUEST, "the saved record is damaged or too long");
    if (binding && binding_uses_schema_registry(binding))
        place.form = RECORD_DECODED;
    if (has_envelope && is_envelope(line))
        return read_envelope(binding, line, place, ret_record, err);
    if (has_bytes && !line)
        return error_wrap(err, ERR_INVALID_REQUEST,
                          "the topic has `format: bytes`, so a line is {\"base64\": \"...\"}");

    bool is_tombstone =
        has_envelope && binding->format != FORMAT_TEXT && json_type(line) == JSON_NULL;
    if (has_bytes || is_tombstone) {
        AUTO_JSON struct json *envelope = json_new_object();
        json_add(envelope, "value", TAKE(line));
        return read_envelope(binding, envelope, place, ret_record, err);
    }
    *ret_record = take_as_value(binding, place, text);
    return 0;
}

int record_file_next(struct record_file *self, struct kafka_record **ret_record, struct error *err)
{
    struct sequence_item item;
    int status = sequence_next(&self->items, &item, err);
    if (status <= 0)
        return status;
    self->line = (int64_t)item.line > self->line ? (int64_t)item.line : self->line + 1;
    struct kafka_record place = { self->policy->topic, .offset = self->line };
    struct error fault;
    if (read_item(self, item.text, place, ret_record, &fault) < 0) {
        place.form = RECORD_UNREADABLE;
        place.value = slice_of(fault.message);
        *ret_record = kafka_record_copy(&place);
    }
    return 1;
}

void record_file_done(struct record_file *self)
{
    sequence_done(&self->items);
}
