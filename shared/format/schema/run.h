/* One check of one value.
 *
 * A run that reaches a limit is stopped for good: every later subschema fails at once, and
 * schema_check() reports the limit whatever verdict comes back. So `not`, `anyOf` and `if` need no
 * third verdict, and cannot turn a limit into a pass. */
#pragma once

#include "shared/format/schema/graph.h"
#include "shared/format/schema/message.h"

/* A part of the value, with what has been learnt of it. All subschemas that apply in place share
 * one. */
struct place {
    const struct json *value;
    enum json_type type;
    unsigned depth;

    bool *evaluated; /* A flag for each child, or NULL if no unevaluated* keyword will ask. */
    size_t size;     /* 0 until run_size() is called. */
    unsigned lookups;
    const struct json **sorted_members;
};

struct run {
    int64_t steps;
    int64_t steps_left;
    unsigned depth;
    struct failure failure;
    struct failure stop; /* Its complaint is NULL until a limit is reached. */
    struct matcher *matcher;
    struct buffer scratch;
};

/* Checks the value at `place`. Only if it passes is what `node` evaluated marked there. */
bool run_node(struct run *run, const struct node *node, struct place *place);
/* Checks the child at `index`, and marks it as evaluated if it passes. */
bool run_child(struct run *run, const struct node *node, struct place *parent,
               const struct json *child, size_t index);

/* Records why the rule is broken, and returns false. Details go into run->failure afterwards. */
bool run_fail(struct run *run, const struct rule *rule, const struct place *place,
              const char *complaint);

/* False if the run has stopped. A loop needs to look only if it is worse than linear. */
bool run_spend(struct run *run, const struct place *place, size_t steps);
/* Pays for reading all of `text`. */
struct slice run_read(struct run *run, const struct place *place, const char *text);

/* The items, members or code points at a place. */
size_t run_size(struct run *run, struct place *place);
/* As json_get(), but many look-ups in a large object take logarithmic time each. */
const struct json *run_member(struct run *run, struct place *place, const char *key);
/* Adds the fingerprint of `value`, which is at or in `place`, to run->scratch. */
void run_fingerprint(struct run *run, const struct place *place, const struct json *value);
/* False too if the run has stopped. */
bool run_search(struct run *run, const struct place *place, const struct pattern *pattern,
                const char *text);
