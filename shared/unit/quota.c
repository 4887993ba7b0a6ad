#include "shared/unit/quota.h"

#include <math.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/format/number.h"

#define INVALID_LIMIT "invalid_limit"
#define STARTUP_SECONDS 2

const char *const quota_kind_names[] = { "concurrency", "throttle", NULL };

const struct shape concurrency_members[] = {
    { "limit", SHAPE_INTEGER, .rules = SHAPE_REQUIRED | SHAPE_POSITIVE },
    { "key_from", .type = SHAPE_STRING },
    { 0 },
};

const struct shape throttle_members[] = {
    { "limit", SHAPE_INTEGER, .rules = SHAPE_REQUIRED | SHAPE_POSITIVE },
    { "seconds", SHAPE_NUMBER, .rules = SHAPE_REQUIRED | SHAPE_POSITIVE },
    { "startup_seconds", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { "key_from", .type = SHAPE_STRING },
    { 0 },
};

static const struct {
    const char *key;
    int most;
} bounds[] = {
    { "limit", QUOTA_LIMIT_MAX },
    { "seconds", QUOTA_SECONDS_MAX },
    { "startup_seconds", QUOTA_SECONDS_MAX },
};

static bool has_bad_escape(const char *pointer)
{
    for (const char *tilde = pointer; (tilde = strchr(tilde, '~')); tilde++)
        if (tilde[1] != '0' && tilde[1] != '1')
            return true;
    return false;
}

/* What was probably meant by a name, or by a path such as $.a.b or items[0].id. */
static char *suggest_pointer(const char *path)
{
    AUTO_FREE char *dotted = string_copy(*path == '$' ? path + 1 : path);
    for (char *at = dotted; *at; at++)
        if (strchr("[]'\"/", *at))
            *at = '.';
    AUTO_STRINGS struct strings names = { 0 };
    strings_add_split(&names, dotted, '.');
    if (names.count == 0)
        return string_copy("/FIELD");
    struct buffer pointer = { 0 };
    for (size_t i = 0; i < names.count; i++)
        json_pointer_add(&pointer, names.items[i]);
    return buffer_take_text(&pointer);
}

static void review(const struct json *stated, const char *file, const char *pointer,
                   struct problems *problems)
{
    for (size_t i = 0; i < ARRAY_LENGTH(bounds); i++) {
        AUTO_FREE char *place = string_format("%s/%s", pointer, bounds[i].key);
        if (json_double(json_get(stated, bounds[i].key), 0) > bounds[i].most)
            problems_add(problems, file, place, INVALID_LIMIT, "may be %d at most", bounds[i].most);
    }

    const char *key_from = json_get_string(stated, "key_from");
    AUTO_FREE char *place = string_format("%s/key_from", pointer);
    AUTO_FREE char *meant = key_from && *key_from != '/' ? suggest_pointer(key_from) : NULL;
    if (meant)
        problems_add(problems, file, place, INVALID_LIMIT,
                     "\"%.80s\" is not a JSON Pointer into the input; write %.80s", key_from,
                     meant);
    else if (key_from && has_bad_escape(key_from))
        problems_add(problems, file, place, INVALID_LIMIT,
                     "\"%.80s\" is not a JSON Pointer; write ~0 for a ~ in a name, and ~1 for a /",
                     key_from);
}

bool quotas_review(const struct json *owner, const char *file, const char *pointer,
                   struct problems *problems)
{
    size_t before = problems_total(problems);
    for (const char *const *name = quota_kind_names; *name; name++) {
        AUTO_FREE char *place = string_format("%s/%s", pointer, *name);
        review(json_get(owner, *name), file, place, problems);
    }
    return problems_total(problems) == before;
}

static int64_t read_ms(const struct json *stated, const char *key, double fallback)
{
    return (int64_t)ceil(json_double(json_get(stated, key), fallback) * MS_PER_SECOND);
}

bool quota_read(const struct json *owner, enum quota_kind kind, struct quota *ret_quota)
{
    const struct json *stated = json_get(owner, quota_kind_names[kind]);
    if (!stated)
        return false;
    *ret_quota = (struct quota){
        .kind = kind,
        .limit = json_integer(json_get(stated, "limit"), 1),
        .window_ms = read_ms(stated, "seconds", 0),
        .startup_ms =
            read_ms(stated, "startup_seconds", kind == QUOTA_THROTTLE ? STARTUP_SECONDS : 0),
    };
    return true;
}

const char *quota_key_from(const struct json *owner, enum quota_kind kind)
{
    return json_get_string(json_get(owner, quota_kind_names[kind]), "key_from");
}

struct digest quota_key(const struct json *input, const char *key_from)
{
    const struct json *value = json_at(input, key_from);
    const char *number = json_number_text(value);
    int64_t integer;
    AUTO_JSON struct json *plain = NULL;
    if (!value)
        plain = json_new_null();
    else if (number && number_to_integer(number, &integer))
        plain = json_new_string(text_of_integer(integer).text);
    else if (number)
        plain = json_new_string(number);
    return digest_of_json(plain ? plain : value);
}
