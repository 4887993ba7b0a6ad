/* The keys of a policy that bind its topic to units. Each record of such a topic is input, and not
 * a request; bound_record.h reads one. */
#pragma once

#include "shared/decode/format.h"
#include "shared/format/shape.h"

#define ROUTES_MAX 256

/* One entry of `routes`. What the entry leaves out is taken from the policy itself. */
struct binding_route {
    const char *unit;               /* ID or ID@VERSION. */
    const struct json *when;        /* The route's own conditions. This and the rest may be NULL. */
    const char *for_each;           /* A pointer. */
    const char *input_from;         /* A pointer. */
    const struct json *key_from;    /* A pointer, or a list of them. */
    const struct json *labels_from; /* A pointer for each name. */
};

/* It points into the policy's document. A policy without `routes` has one route. */
struct binding {
    enum format format, key_format;
    bool has_key_format, has_envelope;
    const struct json *when; /* A record must meet these before any route is tried. May be NULL. */
    int64_t delay_ms;        /* How long after its timestamp a record is due. */
    size_t route_count;
    struct binding_route routes[];
};

extern const struct shape binding_members[];

/* Reads these keys of a policy, which has its shape. The binding is NULL if the topic takes
 * requests, and else for the caller to free(). Fails with ERR_USAGE. */
int binding_read(const struct json *policy, struct binding **ret_binding, struct error *err);
