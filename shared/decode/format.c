#include "shared/decode/format.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/decode/avro.h"
#include "shared/decode/protobuf.h"
#include "shared/record/envelope.h"

const char *const format_names[FORMAT_COUNT + 1] = {
    [FORMAT_JSON] = "json",
    [FORMAT_TEXT] = "text",
    [FORMAT_BYTES] = "bytes",
    [FORMAT_REGISTRY] = "registry",
};

/* What messages call a part, the policy's key for its format, and the header for its schema. */
static const struct {
    const char *name, *setting, *header;
} parts[] = {
    [PART_VALUE] = { "the record", "format", HEADER_VALUE_SCHEMA },
    [PART_KEY] = { "the record's key", "key_format", HEADER_KEY_SCHEMA },
};

static struct slice bytes_of(const struct kafka_record *record, enum record_part part)
{
    return part == PART_KEY ? record->key : record->value;
}

static int read_frame(const struct kafka_record *record, enum record_part part,
                      struct schema_frame *ret_frame, struct error *err)
{
    return schema_frame_read(bytes_of(record, part),
                             kafka_record_header(record, parts[part].header), ret_frame, err);
}

static int decode_json(struct slice bytes, enum record_part part, struct json **ret_value,
                       struct error *err)
{
    if (bytes.size == 0)
        return error_set(err, ERR_INVALID_REQUEST, "%s is empty, which is not JSON",
                         parts[part].name);
    if (json_parse_record(utf8_skip_mark(bytes), ret_value, err) < 0)
        return error_wrap(err, ERR_INVALID_REQUEST, "%s is not valid JSON", parts[part].name);
    return 0;
}

static int decode_text(struct slice bytes, enum record_part part, struct json **ret_value,
                       struct error *err)
{
    if (!utf8_is_valid(bytes))
        return error_set(err, ERR_INVALID_REQUEST,
                         "%s is not UTF-8; send that, or give the topic `%s: bytes`",
                         parts[part].name, parts[part].setting);
    *ret_value = json_new_object();
    json_add(*ret_value, "text", json_new_bytes(bytes));
    return 0;
}

/* For a part that has failed to decode as JSON or text. */
static int suggest_registry(const struct kafka_record *record, enum record_part part,
                            struct error *err)
{
    struct schema_frame frame;
    if (read_frame(record, part, &frame, &(struct error){ 0 }) == 0)
        error_append(err,
                     ". It seems to name the schema %s of a schema registry; if so, give the topic "
                     "`%s: registry`",
                     frame.id.text, parts[part].setting);
    return -1;
}

static int refuse_frame(struct slice bytes, enum record_part part, struct error *err)
{
    AUTO_JSON struct json *value = NULL;
    const char *fitting = decode_json(bytes, part, &value, &(struct error){ 0 }) == 0      ? "json"
                          : bytes.size > 0 && bytes.data[0] >= ' ' && utf8_is_valid(bytes) ? "text"
                                                                                           : NULL;
    error_prefix(err, ERR_INVALID_REQUEST, "%s is not in the schema registry's wire format",
                 parts[part].name);
    if (fitting)
        error_append(err, "; it would fit `%s: %s`", parts[part].setting, fitting);
    else
        error_append(err, "; write it with a serializer that uses the registry");
    return -1;
}

static int decode_payload(const struct registered_schema *schema, struct schema_frame *frame,
                          enum record_part part, struct json **ret_value, struct error *err)
{
    struct message_indexes indexes;
    switch (schema->type) {
    case SCHEMA_AVRO:
        if (avro_decode(schema->avro, frame->payload, ret_value, err) < 0)
            return error_wrap(err, ERR_INVALID_REQUEST, "%s does not fit its Avro schema %s",
                              parts[part].name, frame->id.text);
        return 0;
    case SCHEMA_JSON:
        return decode_json(frame->payload, part, ret_value, err);
    case SCHEMA_PROTOBUF:
        if (schema_frame_take_indexes(frame, &indexes, err) < 0 ||
            protobuf_decode(schema->protobuf, indexes.items, indexes.count, frame->payload,
                            ret_value, err) < 0)
            return error_wrap(err, ERR_INVALID_REQUEST, "%s does not fit its Protobuf schema %s",
                              parts[part].name, frame->id.text);
        return 0;
    case SCHEMA_UNUSABLE:
        return error_set(err, ERR_INVALID_REQUEST, "%s cannot be decoded: %s", parts[part].name,
                         schema->cause);
    }
    abort();
}

static int decode_registered(struct schema_source *schemas, const struct kafka_record *record,
                             enum record_part part, struct json **ret_value, struct error *err)
{
    struct schema_frame frame;
    const struct registered_schema *schema = NULL;
    if (read_frame(record, part, &frame, err) < 0)
        return refuse_frame(bytes_of(record, part), part, err);
    if (!schemas)
        return error_set(err, ERR_UNREACHABLE,
                         "%s needs the schema %s, and this command asks no schema registry",
                         parts[part].name, frame.id.text);
    if (schemas->find(schemas, &frame.id, &schema, err) < 0)
        return -1;
    return decode_payload(schema, &frame, part, ret_value, err);
}

bool format_find_schema(enum format format, const struct kafka_record *record,
                        enum record_part part, struct schema_id *ret_id)
{
    struct slice bytes = bytes_of(record, part);
    struct schema_frame frame;
    if (format != FORMAT_REGISTRY || record->form != RECORD_AS_SENT || !bytes.data ||
        bytes.size > ENCODED_BYTES_MAX ||
        read_frame(record, part, &frame, &(struct error){ 0 }) < 0)
        return false;
    *ret_id = frame.id;
    return true;
}

int format_decode(enum format format, struct schema_source *schemas,
                  const struct kafka_record *record, enum record_part part, struct json **ret_value,
                  struct error *err)
{
    struct slice bytes = bytes_of(record, part);
    if (!bytes.data) {
        *ret_value = json_new_null();
        return 0;
    }
    if (bytes.size > ENCODED_BYTES_MAX)
        return error_set(err, ERR_INVALID_REQUEST,
                         "%s has %zu bytes and the limit is %zu; send less", parts[part].name,
                         bytes.size, ENCODED_BYTES_MAX);
    switch (format) {
    case FORMAT_JSON:
        return decode_json(bytes, part, ret_value, err) < 0 ? suggest_registry(record, part, err)
                                                            : 0;
    case FORMAT_TEXT:
        return decode_text(bytes, part, ret_value, err) < 0 ? suggest_registry(record, part, err)
                                                            : 0;
    case FORMAT_BYTES:
        *ret_value = envelope_wrap_bytes(bytes);
        return 0;
    case FORMAT_REGISTRY:
        if (record->form == RECORD_DECODED)
            return decode_json(bytes, part, ret_value, err);
        return decode_registered(schemas, record, part, ret_value, err);
    case FORMAT_COUNT:
        break;
    }
    abort();
}

int format_omits_list(enum format format, struct schema_source *schemas,
                      const struct kafka_record *record, const char *pointer, bool *ret_omits,
                      struct error *err)
{
    struct schema_frame frame;
    struct message_indexes indexes;
    const struct registered_schema *schema = NULL;
    if (format == FORMAT_REGISTRY && record->form == RECORD_AS_SENT && record->value.data &&
        (read_frame(record, PART_VALUE, &frame, err) < 0 ||
         schemas->find(schemas, &frame.id, &schema, err) < 0))
        return -1;
    *ret_omits = schema && schema->type == SCHEMA_PROTOBUF &&
                 schema_frame_take_indexes(&frame, &indexes, err) == 0 &&
                 protobuf_has_list(schema->protobuf, indexes.items, indexes.count, pointer);
    return 0;
}
