/* The keys of a policy that bind its topic to units. Each record of such a topic is input, and not
 * a request; bound_record.h reads one. */
#pragma once

#include "shared/decode/format.h"
#include "shared/format/shape.h"

#define ROUTES_MAX 256

/* One entry of `routes`. What the entry leaves out is taken from the policy itself. */
struct binding_route {
    const char *unit;            /* ID or ID@VERSION. */
    const struct json *when;     /* The route's own conditions. This and the rest may be NULL. */
    const char *for_each;        /* A pointer. */
    const char *input_from;      /* A pointer. */
    const struct json *key_from; /* A pointer, or a list of them. */
    /* The policy's `labels_from`, and then the route's own, which add to it and override it. */
    const struct json *labels_from[2];
    int64_t delay_ms; /* How long after its timestamp a record is due. */
};

/* It points into the policy's document. A policy without `routes` has one route. */
struct binding {
    enum format format, key_format;
    bool has_key_format, has_envelope;
    const struct json *when; /* A record must meet these before any route is tried. May be NULL. */
    int64_t least_delay_ms;  /* Of all routes. */
    bool has_mixed_delays;   /* Its routes differ in their delays. */
    struct schema_source *schemas; /* For the format `registry`. NULL until its user sets it. */
    size_t route_count;
    struct binding_route *routes; /* They lie behind the binding, and a copy of that shares them. */
};

extern const struct shape binding_members[];

/* For messages: "the unit a", or "the units a, b and 3 more". */
struct unit_names {
    char text[240];
};

/* Reads these keys of a policy, which has its shape. The binding is NULL if the topic takes
 * requests, and else for the caller to free(). Fails with ERR_USAGE. */
int binding_read(const struct json *policy, struct binding **ret_binding, struct error *err);

bool binding_uses_schema_registry(const struct binding *binding);
/* Adds the `unit` of each route, each once. */
void binding_list_units(const struct binding *binding, struct strings *units);
struct unit_names binding_name_units(const struct binding *binding);
/* Gives the `unit` of the route that `name` means, which may leave the version out. A name of NULL
 * means the only unit. Gives NULL if no unit fits, or several do. */
const char *binding_find_unit(const struct binding *binding, const char *name);
/* Whether every route has an `idempotency_key_from`, so that no run id serves as a key. */
bool binding_has_own_keys(const struct binding *binding);
/* Whether any route has `for_each`. */
bool binding_has_for_each(const struct binding *binding);
