#include "shared/decode/format.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/envelope.h"

const char *const format_names[FORMAT_COUNT + 1] = {
    [FORMAT_JSON] = "json",
    [FORMAT_TEXT] = "text",
    [FORMAT_BYTES] = "bytes",
};

/* What messages call a part, and the policy's key for its format. */
static const struct {
    const char *name, *setting;
} parts[] = {
    [PART_VALUE] = { "the record", "format" },
    [PART_KEY] = { "the record's key", "key_format" },
};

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

int format_decode(enum format format, const struct kafka_record *record, enum record_part part,
                  struct json **ret_value, struct error *err)
{
    struct slice bytes = part == PART_KEY ? record->key : record->value;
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
        return decode_json(bytes, part, ret_value, err);
    case FORMAT_TEXT:
        return decode_text(bytes, part, ret_value, err);
    case FORMAT_BYTES:
        *ret_value = envelope_wrap_bytes(bytes);
        return 0;
    case FORMAT_COUNT:
        break;
    }
    abort();
}
