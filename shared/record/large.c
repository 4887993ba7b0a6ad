#include "shared/record/large.h"

static size_t count_items(struct slice text)
{
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (in_string && byte == '\\')
            i++;
        else if (byte == '"')
            in_string = !in_string;
        else if (!in_string)
            count += byte == ',' || byte == '[' || byte == '{';
    }
    return count;
}

int large_value_parse(struct slice text, struct json **ret_value, struct error *err)
{
    if (text.size > LARGE_VALUE_ITEMS_MAX && count_items(text) > LARGE_VALUE_ITEMS_MAX)
        return error_set(err, ERR_MALFORMED, "it has more than %d values; pass it as a file",
                         LARGE_VALUE_ITEMS_MAX);
    return json_parse_data(text, ret_value, err);
}
