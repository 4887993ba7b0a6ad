#include "shared/policy/binding.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/policy/when.h"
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
    { "delay_seconds", .type = SHAPE_NUMBER },                                                     \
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
    { 0 },
};

/* Checking pointers. */

static bool has_bad_escape(const char *pointer)
{
    for (const char *tilde = strchr(pointer, '~'); tilde; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1')
            return true;
    return false;
}

static int check_envelope_pointer(const char *key, const char *pointer, struct error *err)
{
    AUTO_FREE char *member = memory_copy(pointer + 1, strcspn(pointer + 1, "/"));
    if (text_choice(member, envelope_members) >= 0)
        return 0;
    struct suggestion meant = { .word = member };
    for (const char *const *each = envelope_members; *each; each++)
        suggestion_offer(&meant, *each);
    AUTO_FREE char *other =
        meant.best ? string_format(", or /%s%.80s", meant.best, pointer + 1 + strlen(member))
                   : NULL;
    return error_set(err, ERR_USAGE, "%s: the envelope has no \"%.80s\"; write /value%.80s%s", key,
                     member, pointer, other ? other : "");
}

/* `pointer` may be NULL. */
static int check_pointer(const struct binding *binding, const char *key, const char *pointer,
                         struct error *err)
{
    if (!pointer || *pointer == '\0')
        return 0;
    if (*pointer != '/')
        return error_set(err, ERR_USAGE, "%s: \"%.80s\" is not a JSON Pointer; write /%.80s", key,
                         pointer, pointer);
    if (has_bad_escape(pointer))
        return error_set(err, ERR_USAGE,
                         "%s: \"%.80s\" is not a JSON Pointer; write ~0 for a ~ in a name, and ~1 "
                         "for a /",
                         key, pointer);
    return binding->has_envelope ? check_envelope_pointer(key, pointer, err) : 0;
}

static bool leads_to_text(const struct binding *binding, const char *pointer)
{
    return binding->has_envelope && (text_after(pointer, "/headers/") ||
                                     (text_equal(pointer, "/key") && !binding->has_key_format));
}

static int check_condition(const struct binding *binding, const struct json *condition,
                           struct error *err)
{
    const char *pointer = json_key(condition);
    if (when_check_condition(condition, err) < 0)
        return -1;
    if (leads_to_text(binding, pointer) &&
        (when_allows_type(condition, JSON_NUMBER) || when_allows_type(condition, JSON_BOOLEAN)))
        return error_set(err, ERR_USAGE,
                         "when: %.80s is text, so no number or boolean matches it; put the value "
                         "in quotes",
                         pointer);
    return check_pointer(binding, "when", pointer, err);
}

static int check_key_from(const struct binding *binding, const struct json *key_from,
                          struct error *err)
{
    if (!key_from || json_string(key_from))
        return check_pointer(binding, "idempotency_key_from", json_string(key_from), err);
    bool is_list = json_type(key_from) == JSON_ARRAY && json_first(key_from);
    JSON_FOR_EACH(pointer, is_list ? key_from : NULL) {
        is_list &= json_string(pointer) != NULL;
        if (check_pointer(binding, "idempotency_key_from", json_string(pointer), err) < 0)
            return -1;
    }
    return is_list ? 0
                   : error_set(err, ERR_USAGE,
                               "idempotency_key_from must be a JSON Pointer, or a list of one or "
                               "more of them");
}

static int check_label(const struct binding *binding, const struct json *label, struct error *err)
{
    const char *name = json_key(label);
    if (strlen(name) > LABEL_BYTES_MAX)
        return error_set(err, ERR_USAGE,
                         "labels_from: the name \"%.40s...\" has more than %d bytes; shorten it",
                         name, LABEL_BYTES_MAX);
    if (text_is_blank(name) || strchr(name, '='))
        return error_set(err, ERR_USAGE,
                         "labels_from: --label could not select \"%.80s\"; give a name that is "
                         "not blank and has no =",
                         name);
    return check_pointer(binding, "labels_from", json_string(label), err);
}

static int check_delay(const struct json *delay, struct error *err)
{
    const int64_t longest = DELAY_DAYS_MAX * MS_PER_DAY / MS_PER_SECOND;
    double seconds = json_double(delay, 0);
    if (seconds >= 0 && seconds <= (double)longest)
        return 0;
    return error_set(err, ERR_USAGE,
                     "delay_seconds must be from 0 to %" PRId64 ", which is %d days, not %.10g",
                     longest, DELAY_DAYS_MAX, seconds);
}

/* `keys` is a policy, or one of its routes. */
static int check_route_keys(const struct binding *binding, const struct json *keys,
                            struct error *err)
{
    JSON_FOR_EACH(condition, json_get(keys, "when"))
        if (check_condition(binding, condition, err) < 0)
            return -1;
    JSON_FOR_EACH(label, json_get(keys, "labels_from"))
        if (check_label(binding, label, err) < 0)
            return -1;
    if (check_pointer(binding, "for_each", json_get_string(keys, "for_each"), err) < 0 ||
        check_pointer(binding, "input_from", json_get_string(keys, "input_from"), err) < 0 ||
        check_key_from(binding, json_get(keys, "idempotency_key_from"), err) < 0)
        return -1;
    return check_delay(json_get(keys, "delay_seconds"), err);
}

/* Reading routes. */

static const struct json *inherit(const struct json *route, const struct json *policy,
                                  const char *key)
{
    return json_get(route, key) ? json_get(route, key) : json_get(policy, key);
}

/* `keys` is NULL for a policy without `routes`. */
static const struct binding_route *add_route(struct binding *binding, const struct json *keys,
                                             const struct json *policy)
{
    double delay_seconds = json_double(inherit(keys, policy, "delay_seconds"), 0);
    struct binding_route *route = &binding->routes[binding->route_count++];
    *route = (struct binding_route){
        .unit = json_string(inherit(keys, policy, "unit")),
        .when = json_get(keys, "when"),
        .for_each = json_string(inherit(keys, policy, "for_each")),
        .input_from = json_string(inherit(keys, policy, "input_from")),
        .key_from = inherit(keys, policy, "idempotency_key_from"),
        .labels_from = { json_get(policy, "labels_from"), json_get(keys, "labels_from") },
        .delay_ms = (int64_t)ceil(delay_seconds * MS_PER_SECOND),
    };
    binding->has_mixed_delays |= route->delay_ms != binding->routes[0].delay_ms;
    if (route == binding->routes || route->delay_ms < binding->least_delay_ms)
        binding->least_delay_ms = route->delay_ms;
    return route;
}

static size_t count_labels(const struct binding_route *route)
{
    size_t count = json_count(route->labels_from[0]);
    JSON_FOR_EACH(label, route->labels_from[1])
        count += !json_get(route->labels_from[0], json_key(label));
    return count;
}

static int check_route(const struct binding *binding, const struct binding_route *route,
                       struct error *err)
{
    if (!route->unit)
        return error_set(err, ERR_USAGE, "it needs a `unit`");
    if (count_labels(route) > LABELS_MAX)
        return error_set(err, ERR_USAGE,
                         "labels_from: with the policy's, it has %zu labels and the limit is %d; "
                         "give fewer",
                         count_labels(route), LABELS_MAX);
    for (const struct binding_route *earlier = binding->routes; earlier < route; earlier++)
        if (when_covers(earlier->when, route->when))
            return error_set(err, ERR_USAGE,
                             "no record can reach it, as /routes/%td comes first and %s; change "
                             "their order, or their `when`",
                             earlier - binding->routes,
                             json_first(earlier->when) ? "matches all that it would"
                                                       : "has no `when`");
    return 0;
}

static int read_routes(struct binding *binding, const struct json *policy, struct error *err)
{
    const struct json *routes = json_get(policy, "routes");
    if (!routes) {
        add_route(binding, NULL, policy);
        return 0;
    }
    if (!json_first(routes))
        return error_set(err, ERR_USAGE, "routes is empty; give a route, or leave it out");
    const char *unused_unit = json_get_string(policy, "unit");
    JSON_FOR_EACH(keys, routes) {
        size_t index = binding->route_count;
        if (check_route_keys(binding, keys, err) < 0 ||
            check_route(binding, add_route(binding, keys, policy), err) < 0)
            return error_wrap(err, ERR_USAGE, "/routes/%zu", index);
        if (!json_get(keys, "unit"))
            unused_unit = NULL;
    }
    if (unused_unit)
        return error_set(err, ERR_USAGE,
                         "every route has its own unit, so `unit: %.80s` would never run; to run "
                         "it on all other records, move it to a last route: `- unit: %.80s`",
                         unused_unit, unused_unit);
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
    binding->routes = (struct binding_route *)(binding + 1);
    binding->format = read_format(policy, "format");
    binding->key_format = read_format(policy, "key_format");
    binding->has_key_format = json_get(policy, "key_format") != NULL;
    binding->has_envelope = json_is_true(json_get(policy, "envelope"));
    binding->when = json_get(policy, "when");
    if (binding->has_key_format && !binding->has_envelope)
        return error_set(err, ERR_USAGE,
                         "key_format has no effect, as only the envelope has the key; add "
                         "`envelope: true`, or leave it out");
    if (check_route_keys(binding, policy, err) < 0 || read_routes(binding, policy, err) < 0)
        return -1;
    *ret_binding = TAKE(binding);
    return 0;
}

/* Questions about all routes. */

bool binding_uses_schema_registry(const struct binding *binding)
{
    return binding->format == FORMAT_REGISTRY || binding->key_format == FORMAT_REGISTRY;
}

void binding_list_units(const struct binding *binding, struct strings *units)
{
    for (size_t i = 0; i < binding->route_count; i++)
        if (!strings_contain(units, binding->routes[i].unit))
            strings_add(units, binding->routes[i].unit);
}

struct unit_names binding_name_units(const struct binding *binding)
{
    AUTO_STRINGS struct strings units = { 0 };
    binding_list_units(binding, &units);
    const char *first = binding->routes[0].unit;
    struct unit_names names;
    if (units.count < 2)
        snprintf(names.text, sizeof names.text, "the unit %.200s", first);
    else if (units.count == 2)
        snprintf(names.text, sizeof names.text, "the units %.80s and %.80s", first, units.items[1]);
    else
        snprintf(names.text, sizeof names.text, "the units %.80s, %.80s and %zu more", first,
                 units.items[1], units.count - 2);
    return names;
}

const char *binding_find_unit(const struct binding *binding, const char *name)
{
    const char *found = NULL;
    bool are_several = false;
    for (size_t i = 0; i < binding->route_count; i++) {
        const char *unit = binding->routes[i].unit;
        if (text_equal(name, unit))
            return unit;
        AUTO_FREE char *id = request_split_unit(unit, &(int64_t){ 0 });
        if (name && !text_equal(name, id))
            continue;
        are_several |= found && !text_equal(found, unit);
        found = unit;
    }
    return are_several ? NULL : found;
}

bool binding_has_own_keys(const struct binding *binding)
{
    for (size_t i = 0; i < binding->route_count; i++)
        if (!binding->routes[i].key_from)
            return false;
    return true;
}

bool binding_has_for_each(const struct binding *binding)
{
    for (size_t i = 0; i < binding->route_count; i++)
        if (binding->routes[i].for_each)
            return true;
    return false;
}
