#include "shared/decode/wtf8.h"

#include "shared/base/text.h"

struct json *wtf8_to_json(struct slice bytes)
{
    if (utf8_is_valid(bytes))
        return json_new_bytes(bytes);

    AUTO_BUFFER struct buffer spelled = { 0 }; /* As json.h spells strings. */
    for (bool follows_first_half = false; bytes.size > 0;) {
        uint32_t code_point = 0;
        size_t size = utf8_decode(bytes, &code_point);
        if (size == 0)
            size = utf8_decode_surrogate(bytes, &code_point);
        if (size == 0 || (follows_first_half && code_point >= 0xDC00 && code_point <= 0xDFFF))
            return NULL;
        follows_first_half = code_point >= 0xD800 && code_point <= 0xDBFF;
        buffer_add_slice(&spelled,
                         code_point ? (struct slice){ bytes.data, size } : slice_of("\xC0\x80"));
        bytes = slice_from(bytes, size);
    }
    return json_new_string(buffer_text(&spelled));
}
