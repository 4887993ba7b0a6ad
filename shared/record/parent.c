#include "shared/record/parent.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"

#define HEADER_PARENT "runfleet-parent"
#define HEADER_INDEX "runfleet-element"
#define HEADER_COUNT "runfleet-elements"

struct parent parent_of(const char *run_id, int64_t index, int64_t count)
{
    if (!run_id_is_sound(slice_of(run_id)) || index < 0 || index >= count)
        return (struct parent){ 0 };
    struct parent parent = { "", (size_t)index, (size_t)count };
    memcpy(parent.run_id, run_id, strlen(run_id));
    return parent;
}

void parent_describe(const struct parent *parent, struct json *object)
{
    if (!parent_is_set(parent)) {
        json_free(json_remove(object, "parent"));
        return;
    }
    struct json *described = json_put(object, "parent", json_new_object());
    json_put_string(described, "run_id", parent->run_id);
    json_put_integer(described, "index", (int64_t)parent->index);
    json_put_integer(described, "count", (int64_t)parent->count);
}

struct parent parent_from_json(const struct json *object)
{
    const struct json *described = json_get(object, "parent");
    return parent_of(json_get_string(described, "run_id"),
                     json_integer(json_get(described, "index"), -1),
                     json_integer(json_get(described, "count"), -1));
}

/* The caller frees it. */
static char *second_version(const char *schema)
{
    return string_format("%.*s/2", (int)strcspn(schema, "/"), schema);
}

struct kafka_record *parent_mark(const struct kafka_record *copy, const struct parent *parent)
{
    if (!parent_is_set(parent))
        return kafka_record_copy(copy);
    AUTO_FREE char *first = trailer_text(copy, HEADER_SCHEMA);
    AUTO_FREE char *schema = second_version(first);
    AUTO_FREE struct kafka_header *headers = memory_zeroed(copy->header_count + 1, sizeof *headers);
    struct kafka_header *start = &headers[copy->header_count];
    for (size_t i = 0; i < copy->header_count; i++) {
        headers[i] = copy->headers[i];
        start = text_equal(headers[i].name, HEADER_SCHEMA) ? &headers[i] : start;
    }
    start->value = slice_of(schema);
    struct kafka_record marked = *copy;
    marked.headers = headers;

    const struct digits index = text_of_integer((int64_t)parent->index);
    const struct digits count = text_of_integer((int64_t)parent->count);
    const struct kafka_header more[] = {
        { HEADER_PARENT, slice_of(parent->run_id) },
        { HEADER_INDEX, slice_of(index.text) },
        { HEADER_COUNT, slice_of(count.text) },
    };
    return trailer_append(&marked, more, ARRAY_LENGTH(more));
}

struct parent parent_from_trailer(const struct kafka_record *copy)
{
    AUTO_FREE char *run_id = trailer_text(copy, HEADER_PARENT);
    return parent_of(run_id, trailer_number(copy, HEADER_INDEX),
                     trailer_number(copy, HEADER_COUNT));
}

bool parent_trailer_is_sound(const struct kafka_record *copy, const char *schema)
{
    AUTO_FREE char *second = second_version(schema);
    return trailer_is_sound(copy, second) && parent_from_trailer(copy).count > 0;
}
