#include "shared/policy/binding.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/delayed.h"
#include "shared/record/request.h"

/* The keys that a policy and each of its routes have in common. */
/* clang-format off */
#define ROUTE_MEMBERS                                                                              \
    { "unit", SHAPE_STRING, SHAPE_NAME, .size_max = 2 * REQUEST_ID_BYTES_MAX },                    \
    { "when", .type = SHAPE_MAP },                                                                 \
    { "for_each", .type = SHAPE_STRING },                                                          \
    { "input_from", .type = SHAPE_STRING },                                                        \
    { "idempotency_key_from", .type = SHAPE_ANY },                                                 \
    { "labels_from", SHAPE_MAP, .size_max = LABELS_MAX, .items = &shape_string }
/* clang-format on */

static const struct shape route_members[] = { ROUTE_MEMBERS, { 0 } };
static const struct shape route_shape = { .type = SHAPE_OBJECT, .members = route_members };

const struct shape binding_members[] = {
    ROUTE_MEMBERS,
    { "routes", SHAPE_LIST, .size_max = ROUTES_MAX, .items = &route_shape },
    { "start", SHAPE_STRING, .choices = (const char *const[]){ "earliest", "latest", NULL } },
    { "format", SHAPE_STRING, .choices = format_names },
    { "key_format", SHAPE_STRING, .choices = format_names },
    { "envelope", .type = SHAPE_BOOLEAN },
    { "delay_seconds", .type = SHAPE_NUMBER },
    { 0 },
};

static int check_pointer(const char *key, const char *pointer, struct error *err)
{
    if (!pointer || *pointer == '\0' || *pointer == '/')
        return 0;
    return error_set(err, ERR_USAGE, "%s: \"%.80s\" is not a JSON Pointer; write /%.80s", key,
                     pointer, pointer);
}

static bool is_scalar(const struct json *value)
{
    return json_type(value) != JSON_ARRAY && json_type(value) != JSON_OBJECT;
}

static int check_condition(const struct json *condition, struct error *err)
{
    bool is_list = json_type(condition) == JSON_ARRAY && json_first(condition);
    bool is_sound = is_list || is_scalar(condition);
    JSON_FOR_EACH(allowed, is_list ? condition : NULL)
        is_sound &= is_scalar(allowed);
    if (!is_sound)
        return error_set(err, ERR_USAGE,
                         "when: %.80s must be a string, a number, a boolean or null, or a list of "
                         "one or more of those",
                         json_key(condition));
    return check_pointer("when", json_key(condition), err);
}

static int check_key_from(const struct json *key_from, struct error *err)
{
    if (!key_from || json_string(key_from))
        return check_pointer("idempotency_key_from", json_string(key_from), err);
    bool is_list = json_type(key_from) == JSON_ARRAY && json_first(key_from);
    JSON_FOR_EACH(pointer, is_list ? key_from : NULL) {
        is_list &= json_string(pointer) != NULL;
        if (check_pointer("idempotency_key_from", json_string(pointer), err) < 0)
            return -1;
    }
    return is_list ? 0
                   : error_set(err, ERR_USAGE,
                               "idempotency_key_from must be a JSON Pointer, or a list of one or "
                               "more of them");
}

/* `keys` is a policy, or one of its routes. */
static int check_route_keys(const struct json *keys, struct error *err)
{
    JSON_FOR_EACH(condition, json_get(keys, "when"))
        if (check_condition(condition, err) < 0)
            return -1;
    JSON_FOR_EACH(pointer, json_get(keys, "labels_from"))
        if (check_pointer("labels_from", json_string(pointer), err) < 0)
            return -1;
    if (check_pointer("for_each", json_get_string(keys, "for_each"), err) < 0 ||
        check_pointer("input_from", json_get_string(keys, "input_from"), err) < 0)
        return -1;
    return check_key_from(json_get(keys, "idempotency_key_from"), err);
}

static const struct json *inherit(const struct json *route, const struct json *policy,
                                  const char *key)
{
    return json_get(route, key) ? json_get(route, key) : json_get(policy, key);
}

/* `route` is NULL for a policy without `routes`. */
static struct binding_route make_route(const struct json *route, const struct json *policy)
{
    return (struct binding_route){
        .unit = json_string(inherit(route, policy, "unit")),
        .when = json_get(route, "when"),
        .for_each = json_string(inherit(route, policy, "for_each")),
        .input_from = json_string(inherit(route, policy, "input_from")),
        .key_from = inherit(route, policy, "idempotency_key_from"),
        .labels_from = inherit(route, policy, "labels_from"),
    };
}

static int read_routes(struct binding *binding, const struct json *policy, struct error *err)
{
    const struct json *routes = json_get(policy, "routes");
    if (!routes)
        binding->routes[binding->route_count++] = make_route(NULL, policy);
    else if (!json_first(routes))
        return error_set(err, ERR_USAGE, "routes is empty; give a route, or leave it out");
    JSON_FOR_EACH(route, routes) {
        size_t index = binding->route_count++;
        binding->routes[index] = make_route(route, policy);
        if (!binding->routes[index].unit)
            return error_set(err, ERR_USAGE, "/routes/%zu needs a `unit`", index);
        if (check_route_keys(route, err) < 0)
            return error_wrap(err, ERR_USAGE, "/routes/%zu", index);
    }
    return 0;
}

static int read_delay(struct binding *binding, const struct json *policy, struct error *err)
{
    const int64_t longest = DELAY_DAYS_MAX * MS_PER_DAY / MS_PER_SECOND;
    double seconds = json_double(json_get(policy, "delay_seconds"), 0);
    if (seconds < 0 || seconds > (double)longest)
        return error_set(err, ERR_USAGE,
                         "delay_seconds must be from 0 to %" PRId64 ", which is %d days, not %.10g",
                         longest, DELAY_DAYS_MAX, seconds);
    binding->delay_ms = (int64_t)ceil(seconds * MS_PER_SECOND);
    return 0;
}

static enum format read_format(const struct json *policy, const char *key)
{
    const char *name = json_get_string(policy, key);
    return name ? (enum format)text_choice(name, format_names) : FORMAT_JSON;
}

static int check_unbound(const struct json *policy, struct error *err)
{
    if (json_get(policy, "delay_seconds"))
        return error_set(err, ERR_USAGE,
                         "delay_seconds is for a topic that is bound to a unit; add `unit: ID`, or "
                         "give each request a `not_before`");
    for (const struct shape *member = binding_members; member->key; member++)
        if (json_get(policy, member->key) && !text_equal(member->key, "start"))
            return error_set(err, ERR_USAGE,
                             "%s is for a topic that is bound to a unit; add `unit: ID`",
                             member->key);
    return 0;
}

int binding_read(const struct json *policy, struct binding **ret_binding, struct error *err)
{
    *ret_binding = NULL;
    if (!json_get(policy, "unit") && !json_get(policy, "routes"))
        return check_unbound(policy, err);
    if (!json_get(policy, "start"))
        return error_set(err, ERR_USAGE,
                         "a topic that is bound to a unit needs `start: latest`, or `start: "
                         "earliest` to run the unit on all that the topic holds already");

    size_t room = json_count(json_get(policy, "routes")) + 1;
    AUTO_FREE struct binding *binding =
        memory_zeroed(1, sizeof *binding + room * sizeof *binding->routes);
    binding->format = read_format(policy, "format");
    binding->key_format = read_format(policy, "key_format");
    binding->has_key_format = json_get(policy, "key_format") != NULL;
    binding->has_envelope = json_is_true(json_get(policy, "envelope"));
    binding->when = json_get(policy, "when");
    if (check_route_keys(policy, err) < 0 || read_routes(binding, policy, err) < 0 ||
        read_delay(binding, policy, err) < 0)
        return -1;
    *ret_binding = TAKE(binding);
    return 0;
}
