#include "shared/format/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/number.h"

const struct shape shape_string = { .type = SHAPE_STRING };
const struct shape shape_name = { .type = SHAPE_STRING, .rules = SHAPE_NAME };

struct walk {
    const char *file;
    struct buffer pointer;
    struct problems *problems;
};

#define complain(walk, ...)                                                                        \
    problems_add((walk)->problems, (walk)->file, buffer_text(&(walk)->pointer), SHAPE_ERROR,       \
                 __VA_ARGS__)

/* Returns what is to stand in place of `value`, or NULL if it stays. */
static struct json *visit(struct walk *walk, const struct shape *shape, struct json *value);

static void expected(struct walk *walk, const char *wanted, const struct json *value)
{
    if (json_string(value))
        complain(walk, "must be %s, not the string \"%.60s\"", wanted, json_string(value));
    else if (json_number_text(value))
        complain(walk, "must be %s, not %.60s", wanted, json_number_text(value));
    else
        complain(walk, "must be %s, not %s", wanted, json_type_name(json_type(value)));
}

static void visit_string(struct walk *walk, const struct shape *shape, const struct json *value)
{
    const char *text = json_string(value);
    if (shape->choices && (!text || text_choice(text, shape->choices) < 0)) {
        AUTO_FREE char *choices = text_list_choices(shape->choices);
        expected(walk, choices, value);
    } else if (!text) {
        bool is_scalar = json_type(value) == JSON_NUMBER || json_type(value) == JSON_BOOLEAN;
        expected(walk, is_scalar ? "a string in quotes" : "a string", value);
    } else if ((shape->rules & SHAPE_NOT_BLANK) && text_is_blank(text)) {
        complain(walk, "must not be blank");
    } else if ((shape->rules & SHAPE_NO_NUL) && json_text_has_nul(text)) {
        complain(walk, "must not hold a NUL character");
    } else if (shape->size_max > 0 && strlen(text) > shape->size_max) {
        complain(walk, "has %zu bytes; the limit is %zu", strlen(text), shape->size_max);
    }
}

/* A number, in quotes or not. */
static const char *number_text(const struct json *value)
{
    const char *quoted = json_string(value);
    return quoted && json_is_number_text(quoted) ? quoted : json_number_text(value);
}

static struct json *visit_integer(struct walk *walk, const struct shape *shape,
                                  const struct json *value)
{
    bool positive = shape->rules & SHAPE_POSITIVE;
    const char *text = number_text(value);
    int64_t integer;
    if (text && number_to_integer(text, &integer) && (!positive || integer > 0))
        return json_new_integer(integer);
    expected(walk, positive ? "a whole number above 0" : "a whole number", value);
    return NULL;
}

static struct json *visit_number(struct walk *walk, const struct shape *shape,
                                 const struct json *value)
{
    bool positive = shape->rules & SHAPE_POSITIVE;
    const char *text = number_text(value);
    double number = text ? strtod(text, NULL) : NAN;
    if (isfinite(number) && (!positive || number > 0))
        return json_new_double(number);
    expected(walk, positive ? "a number above 0" : "a number", value);
    return NULL;
}

static struct json *visit_boolean(struct walk *walk, const struct json *value)
{
    const char *text = json_text(value);
    bool truth;
    if (text && text_to_boolean(text, &truth))
        return json_new_boolean(truth);
    if (json_type(value) != JSON_BOOLEAN)
        expected(walk, "true or false", value);
    return NULL;
}

static void visit_member(struct walk *walk, const struct shape *member, struct json *object)
{
    struct json *value = json_get(object, member->key);
    if (!json_is_set(value) && !member->fallback) {
        if (member->rules & SHAPE_REQUIRED)
            complain(walk, "is required");
        json_free(json_remove(object, member->key));
        return;
    }
    if (!value) {
        struct error err;
        if (json_parse(slice_of(member->fallback), &value, &err) < 0)
            abort(); /* The table is wrong. */
        json_add(object, member->key, value);
    }
    if (!json_is_set(value) && text_equal(member->fallback, "null"))
        return;
    struct json *converted = visit(walk, member, value);
    if (converted)
        json_put(object, member->key, converted);
}

static void visit_members(struct walk *walk, const struct shape *members, struct json *object)
{
    size_t depth = walk->pointer.size;
    for (; members && members->key; members++) {
        json_pointer_add(&walk->pointer, members->key);
        visit_member(walk, members, object);
        buffer_truncate(&walk->pointer, depth);
    }
}

static bool has_member(const struct shape *members, const char *key)
{
    for (; members && members->key; members++)
        if (strcmp(members->key, key) == 0)
            return true;
    return false;
}

static void refuse_key(struct walk *walk, const struct shape *shape, const char *key)
{
    struct suggestion suggestion = { .word = key };
    AUTO_STRINGS struct strings known = { 0 };
    const struct shape *tables[] = { shape->members, shape->more_members };
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
        for (const struct shape *member = tables[i]; member && member->key; member++) {
            suggestion_offer(&suggestion, member->key);
            strings_add(&known, member->key);
        }
    }
    AUTO_FREE char *all = strings_join(&known, ", ");
    if (suggestion.best)
        complain(walk, "unknown key; did you mean \"%s\"?", suggestion.best);
    else
        complain(walk, "unknown key; the known ones are %s", all);
}

static void visit_object(struct walk *walk, const struct shape *shape, struct json *object)
{
    size_t depth = walk->pointer.size;
    JSON_FOR_EACH(member, object) {
        const char *key = json_key(member);
        if (has_member(shape->members, key) || has_member(shape->more_members, key))
            continue;
        json_pointer_add(&walk->pointer, key);
        refuse_key(walk, shape, key);
        buffer_truncate(&walk->pointer, depth);
        if (walk->problems->omitted > 0)
            break;
    }
    visit_members(walk, shape->members, object);
    visit_members(walk, shape->more_members, object);
}

static void visit_items(struct walk *walk, const struct shape *shape, struct json *container)
{
    if (shape->size_max > 0 && json_count(container) > shape->size_max) {
        complain(walk, "has %zu entries; the limit is %zu", json_count(container), shape->size_max);
        return;
    }
    size_t depth = walk->pointer.size;
    size_t index = 0;
    JSON_FOR_EACH(item, shape->items ? container : NULL) {
        if (shape->type == SHAPE_MAP)
            json_pointer_add(&walk->pointer, json_key(item));
        else
            buffer_printf(&walk->pointer, "/%zu", index++);
        json_free(visit(walk, shape->items, item)); /* No table has items that convert. */
        buffer_truncate(&walk->pointer, depth);
    }
}

static struct json *visit(struct walk *walk, const struct shape *shape, struct json *value)
{
    enum json_type container = shape->type == SHAPE_LIST ? JSON_ARRAY : JSON_OBJECT;
    switch (shape->type) {
    case SHAPE_ANY:
        break;
    case SHAPE_STRING:
        visit_string(walk, shape, value);
        break;
    case SHAPE_INTEGER:
        return visit_integer(walk, shape, value);
    case SHAPE_NUMBER:
        return visit_number(walk, shape, value);
    case SHAPE_BOOLEAN:
        return visit_boolean(walk, value);
    case SHAPE_OBJECT:
    case SHAPE_MAP:
    case SHAPE_LIST:
        if (json_type(value) != container)
            expected(walk, json_type_name(container), value);
        else if (shape->type == SHAPE_OBJECT)
            visit_object(walk, shape, value);
        else
            visit_items(walk, shape, value);
        break;
    }
    return NULL;
}

bool shape_apply(const struct shape *shape, struct json *value, const char *file,
                 const char *pointer, struct problems *problems)
{
    size_t before = problems_total(problems);
    struct walk walk = { .file = file, .problems = problems };
    buffer_add_text(&walk.pointer, pointer);
    json_free(visit(&walk, shape, value));
    buffer_done(&walk.pointer);
    return problems_total(problems) == before;
}
