#include "shared/unit/hidden_problems.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/unit/unit.h"

/* For required fields: values that break no rule. */
static const struct {
    const char *key, *value;
} stand_ins[] = {
    { "unit_id", "unit" },
    { "input_mode", "json_stdin" },
    { "output_mode", "json_stdout" },
    { "input_contract_ref", "contract://freeform" },
    { "output_contract_ref", "contract://freeform" },
};

/* Takes out the member at `pointer`, or else the nearest one around it that an object holds. */
static void take_out(struct json *document, const char *pointer)
{
    AUTO_FREE char *path = string_copy(pointer);
    for (char *slash; (slash = strrchr(path, '/'));) {
        const struct json *member = json_at(document, path);
        *slash = '\0';
        struct json *parent = json_at(document, path);
        if (member && json_type(parent) == JSON_OBJECT) {
            AUTO_FREE char *key = string_copy(json_key(member));
            json_free(json_remove(parent, key));
            return;
        }
        if (parent == document)
            return;
    }
}

static bool overlap(const char *a, const char *b)
{
    const char *rest = strlen(a) > strlen(b) ? text_after(a, b) : text_after(b, a);
    return rest && (*rest == '\0' || *rest == '/');
}

/* What lies near a wrong shape may only follow from taking that out. */
static bool is_new(const struct problem *found, const struct problems *problems, size_t first)
{
    for (size_t i = first; i < problems->count; i++) {
        const struct problem *known = &problems->items[i];
        if (text_equal(known->code, SHAPE_ERROR) ? overlap(known->pointer, found->pointer)
                                                 : text_equal(known->message, found->message))
            return false;
    }
    return !text_equal(found->code, SHAPE_ERROR) ||
           text_after(found->pointer, "/metadata/runfleet");
}

void hidden_problems_add(const struct json *document, const char *file, size_t first,
                         struct problems *problems)
{
    if (json_type(document) != JSON_OBJECT || problems->count == first)
        return;
    AUTO_JSON struct json *rest = json_copy(document);
    for (size_t i = first; i < problems->count; i++)
        if (text_equal(problems->items[i].code, SHAPE_ERROR))
            take_out(rest, problems->items[i].pointer);
    for (size_t i = 0; i < ARRAY_LENGTH(stand_ins); i++)
        if (!json_get(rest, stand_ins[i].key))
            json_put_string(rest, stand_ins[i].key, stand_ins[i].value);

    AUTO_PROBLEMS struct problems found = { 0 };
    unit_free(unit_new(rest, file, &found));
    for (size_t i = 0; i < found.count; i++)
        if (is_new(&found.items[i], problems, first))
            problems_add(problems, file, found.items[i].pointer, found.items[i].code, "%s",
                         found.items[i].message);
}
