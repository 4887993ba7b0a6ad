/* A compiled schema: a node for each subschema, and in it a rule for each keyword. References make
 * the nodes a graph. Every `struct json` here points into the schema's own copy of its document,
 * and nothing changes once schema_compile() has returned. */
#pragma once

#include "shared/base/map.h"
#include "shared/format/schema.h"
#include "shared/format/schema/keywords.h"
#include "shared/format/schema/pattern.h"

/* How many subschemas may be under way at once. This is what bounds the stack. */
#define SCHEMA_DEPTH_MAX 1000

#define TYPE_BIT(type) (1U << (type))
#define TYPE_BIT_INTEGER TYPE_BIT(JSON_OBJECT + 1)

/* One member of a keyword's array or object. */
struct branch {
    const struct json *source;
    struct node *node;       /* NULL if `source` is a list of property names. */
    struct pattern *pattern; /* The key, for patternProperties. */
};

/* The keyword's `enum argument` says which of the later fields are in use. */
struct rule {
    const struct keyword *keyword;
    const struct json *argument;
    const struct rule *partners[KEYWORD_PARTNERS_MAX]; /* NULL where the schema has none. */

    struct node *node;
    struct branch *branches;
    size_t branch_count;
    struct map index; /* Branches by their keys, or allowed values by their fingerprints. */
    struct pattern *pattern;
    unsigned types;
    size_t count;
    double number;
};

struct node {
    const struct json *source;
    const char *held_by; /* The keyword that it is an argument of. */
    const char *base_uri;
    enum draft draft;

    struct rule *rules; /* In the order of the keyword table. */
    size_t rule_count;
    const struct rule *sole_rule; /* In draft 7, a $ref hides its siblings. */
    const struct branch *tag;     /* The first property with a `const`, as in a tagged union. */
    bool is_false;
    bool tracks_evaluated;

    enum {
        UNVISITED,
        VISITING,
        VISITED
    } loop_search;
    struct node *next; /* In the schema's list. */
};

struct schema {
    struct json *document;
    struct node *root; /* Also the head of the list of all nodes. */
    struct strings base_uris;
};

/* NULL if the node lacks the keyword. */
const struct rule *node_rule(const struct node *node, const char *keyword);
