#include "shared/policy/when.h"

#include "shared/base/text.h"
#include "shared/format/number.h"

static const struct json *first_allowed(const struct json *condition)
{
    return json_type(condition) == JSON_ARRAY ? json_first(condition) : condition;
}

#define FOR_EACH_ALLOWED(allowed, condition)                                                       \
    for (const struct json *allowed = first_allowed(condition); allowed;                           \
         (allowed) = (allowed) == (condition) ? NULL : json_next(allowed))

bool when_allows_type(const struct json *condition, enum json_type type)
{
    FOR_EACH_ALLOWED(allowed, condition)
    {
        if (json_type(allowed) == type)
            return true;
    }
    return false;
}

int when_check_condition(const struct json *condition, struct error *err)
{
    if (first_allowed(condition) && !when_allows_type(condition, JSON_ARRAY) &&
        !when_allows_type(condition, JSON_OBJECT))
        return 0;
    return error_set(err, ERR_USAGE,
                     "when: %.80s must be a string, a number, a boolean or null, or a list of one "
                     "or more of those",
                     json_key(condition));
}

static bool is_equal(const struct json *allowed, const struct json *found)
{
    if (!json_is_set(allowed) || json_type(allowed) != json_type(found))
        return !json_is_set(allowed) && !json_is_set(found);
    if (json_number_text(found))
        return number_compare(json_number_text(found), json_number_text(allowed)) == 0;
    return text_equal(json_string(found), json_string(allowed)) &&
           json_is_true(found) == json_is_true(allowed);
}

static bool allows(const struct json *condition, const struct json *found)
{
    FOR_EACH_ALLOWED(allowed, condition)
    {
        if (is_equal(allowed, found))
            return true;
    }
    return false;
}

const struct json *when_find_unmet(const struct json *when, const struct json *record)
{
    JSON_FOR_EACH(condition, when)
        if (!allows(condition, json_at(record, json_key(condition))))
            return condition;
    return NULL;
}

bool when_covers(const struct json *wide, const struct json *narrow)
{
    JSON_FOR_EACH(condition, wide) {
        const struct json *other = json_get(narrow, json_key(condition));
        if (!other)
            return false;
        FOR_EACH_ALLOWED(allowed, other)
        {
            if (!allows(condition, allowed))
                return false;
        }
    }
    return true;
}
