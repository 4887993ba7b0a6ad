#include "shared/record/waits.h"

#include <stdlib.h>

#include "shared/base/text.h"

static void add_length(struct spans *spans, int64_t end)
{
    if (end - spans->start > 1)
        buffer_add_text(&spans->text, text_of_integer(end - spans->start).text);
}

void spans_add(struct spans *spans, int64_t offset, unsigned kind)
{
    char letter = (char)('a' + kind);
    if (letter == spans->letter)
        return;
    if (spans->letter)
        add_length(spans, offset);
    else
        spans->first = offset;
    buffer_add_char(&spans->text, letter);
    spans->start = offset;
    spans->letter = letter;
}

void spans_add_single(struct spans *spans, int64_t offset, unsigned kind)
{
    buffer_add_char(&spans->singles, (char)('a' + kind));
    buffer_add_text(&spans->singles, text_of_integer(offset).text);
}

size_t spans_size(const struct spans *spans)
{
    return spans->text.size + spans->singles.size;
}

void spans_done(struct spans *spans)
{
    buffer_done(&spans->text);
    buffer_done(&spans->singles);
    *spans = (struct spans){ 0 };
}

struct json *spans_finish(struct spans *spans, const char *topic, int32_t partition, int64_t end)
{
    if (spans->letter)
        add_length(spans, end);
    struct json *row = json_new_object();
    json_put_string(row, "topic", topic);
    json_put_integer(row, "partition", partition);
    json_put_integer(row, "first", spans->letter ? spans->first : end);
    json_put_string(row, "spans", buffer_text(&spans->text));
    json_put_string(row, "singles", buffer_text(&spans->singles));
    spans_done(spans);
    return row;
}

static const char *name_of(const struct json *list, char letter)
{
    char each = 'a';
    JSON_FOR_EACH(name, json_get(list, "names"))
        if (each++ == letter)
            return json_string(name);
    return NULL;
}

/* Moves `text` past the number at its start. Without one the answer is 1. */
static uint64_t take_number(const char **text)
{
    if (**text < '0' || **text > '9')
        return 1;
    char *rest;
    uint64_t number = strtoull(*text, &rest, 10);
    *text = rest;
    return number;
}

static const char *find_in_row(const struct json *list, const struct json *row, int64_t offset)
{
    for (const char *text = json_get_string(row, "singles"); text && *text;) {
        char letter = *text++;
        if (take_number(&text) == (uint64_t)offset)
            return name_of(list, letter);
    }
    const char *text = json_get_string(row, "spans");
    int64_t first = json_integer(json_get(row, "first"), -1);
    if (!text || first < 0 || offset < first)
        return NULL;
    for (uint64_t ahead = (uint64_t)(offset - first); *text;) {
        char letter = *text++;
        uint64_t length = take_number(&text);
        if (ahead < length)
            return name_of(list, letter);
        ahead -= length;
    }
    return json_get_string(row, "unread");
}

const char *waits_find(const struct json *list, const struct json *source)
{
    const char *topic = json_get_string(source, "topic");
    int64_t partition = json_integer(json_get(source, "partition"), -1);
    if (!topic || !text_equal(json_get_string(list, "schema"), WAITS_SCHEMA))
        return NULL;
    JSON_FOR_EACH(row, json_get(list, "partitions"))
        if (text_equal(json_get_string(row, "topic"), topic) &&
            json_integer(json_get(row, "partition"), -1) == partition)
            return find_in_row(list, row, json_integer(json_get(source, "offset"), -1));
    return NULL;
}
