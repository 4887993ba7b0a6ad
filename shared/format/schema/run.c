#include "shared/format/schema/run.h"

#include <stdlib.h>
#include <string.h>

#include "shared/format/schema/checks.h"
#include "shared/format/schema/fingerprint.h"

/* A step is about the work of one keyword on a small value. */
#define STEPS_BASE 10000000
#define STEPS_PER_BYTE 32
#define STEPS_MAX 200000000
#define TEXT_BYTES_PER_STEP 16
#define FINGERPRINT_BYTES_PER_STEP 2

/* Sorting an object's members pays only if it has more than these, and is asked more often. */
#define FEW_MEMBERS 32
#define STEPS_PER_SORTED_MEMBER 8

/* How near a failure came to a fit, among those equally deep in the value. */
enum nearness {
    WRONG_TYPE,
    WRONG_TAG,
    WRONG_DETAIL,
    NEARNESS_COUNT,
};

static bool stop(struct run *run, const struct place *place, const char *complaint, size_t limit)
{
    if (!run->stop.complaint)
        run->stop =
            (struct failure){ .value = place->value, .complaint = complaint, .numbers = { limit } };
    return false;
}

static bool stop_for_steps(struct run *run, const struct place *place)
{
    return stop(run, place,
                "the check reached its limit of $1 steps; simplify the schema or send less",
                (size_t)run->steps);
}

bool run_spend(struct run *run, const struct place *place, size_t steps)
{
    run->steps_left -= (int64_t)steps;
    return run->steps_left < 0 ? stop_for_steps(run, place) : !run->stop.complaint;
}

struct slice run_read(struct run *run, const struct place *place, const char *text)
{
    struct slice slice = slice_of(text);
    run_spend(run, place, 1 + slice.size / TEXT_BYTES_PER_STEP);
    return slice;
}

size_t run_size(struct run *run, struct place *place)
{
    if (place->size > 0)
        return place->size;

    if (place->type == JSON_STRING) {
        struct slice text = run_read(run, place, json_string(place->value));
        size_t code_points = 0;
        for (size_t i = 0; i < text.size; i++)
            code_points += (text.data[i] & 0xC0) != 0x80;
        place->size = code_points;
    } else {
        place->size = json_count(place->value);
        run_spend(run, place, place->size);
    }
    return place->size;
}

static int compare_key_to_member(const void *key, const void *member)
{
    return strcmp(key, json_key(*(const struct json *const *)member));
}

const struct json *run_member(struct run *run, struct place *place, const char *key)
{
    size_t count = run_size(run, place);
    run_read(run, place, key);
    if (count <= FEW_MEMBERS || ++place->lookups <= FEW_MEMBERS) {
        run_spend(run, place, count / 4);
        return json_get(place->value, key);
    }

    if (!place->sorted_members) {
        place->sorted_members = members_sorted(place->value, count);
        run_spend(run, place, count * STEPS_PER_SORTED_MEMBER);
    }
    const struct json **found = bsearch(key, place->sorted_members, count,
                                        sizeof(const struct json *), compare_key_to_member);
    return found ? *found : NULL;
}

/* About the bytes of `value` as compact text. */
static size_t weight_of(const struct json *value)
{
    size_t weight = 2 + slice_of(json_text(value)).size;
    JSON_FOR_EACH(child, value)
        weight += slice_of(json_key(child)).size + weight_of(child);
    return weight;
}

void run_fingerprint(struct run *run, const struct place *place, const struct json *value)
{
    if (run_spend(run, place, 1 + weight_of(value) / FINGERPRINT_BYTES_PER_STEP))
        fingerprint_add(&run->scratch, value);
}

bool run_search(struct run *run, const struct place *place, const struct pattern *pattern,
                const char *text)
{
    if (run->stop.complaint)
        return false;
    if (!run->matcher)
        run->matcher = matcher_new(&run->steps_left);

    switch (matcher_search(run->matcher, pattern, text)) {
    case MATCH_NONE:
        return false;
    case MATCH_FOUND:
        return true;
    case MATCH_OUT_OF_STEPS:
        return stop_for_steps(run, place);
    case MATCH_OUT_OF_MEMORY:
        return stop(run, place,
                    "a pattern reached its limit of $1 MiB; simplify it or send a shorter string",
                    PATTERN_MEMORY_MAX_MIB);
    }
    abort();
}

static unsigned progress_at(const struct place *place, enum nearness nearness)
{
    return place->depth * NEARNESS_COUNT + nearness;
}

bool run_fail(struct run *run, const struct rule *rule, const struct place *place,
              const char *complaint)
{
    run->failure = (struct failure){
        .value = place->value,
        .keyword = rule->keyword->name,
        .complaint = complaint,
        .bound = rule->argument,
        .progress =
            progress_at(place, rule->keyword->takes == TAKES_TYPES ? WRONG_TYPE : WRONG_DETAIL),
    };
    return false;
}

static struct place place_in(const struct place *parent, const struct json *value)
{
    return (struct place){ .value = value, .type = json_type(value), .depth = parent->depth + 1 };
}

/* `properties` would find a wrong tag too. Looking first rules out the other alternatives of a
 * tagged union cheaply, and keeps their complaints out of the message. */
static bool tag_fits(struct run *run, const struct branch *tag, struct place *place)
{
    const struct json *member = run_member(run, place, json_key(tag->source));
    struct place inner = place_in(place, member);
    if (!member || check_const(run, node_rule(tag->node, "const"), &inner))
        return true;
    run->failure.progress = progress_at(place, WRONG_TAG);
    return false;
}

static bool run_rules(struct run *run, const struct node *node, struct place *place)
{
    if (node->sole_rule)
        return node->sole_rule->keyword->check(run, node->sole_rule, place);
    if (node->tag && place->type == JSON_OBJECT && !tag_fits(run, node->tag, place))
        return false;

    for (size_t i = 0; i < node->rule_count; i++) {
        const struct keyword *keyword = node->rules[i].keyword;
        bool applies = keyword->applies_to == JSON_ABSENT || keyword->applies_to == place->type;
        if (keyword->check && applies &&
            !(run_spend(run, place, 1) && keyword->check(run, &node->rules[i], place)))
            return false;
    }
    return true;
}

/* A subschema sees only its own marks, and those of one that fails count for nothing. */
static bool run_rules_tracked(struct run *run, const struct node *node, struct place *place)
{
    size_t count = run_size(run, place);
    if (!run_spend(run, place, 1 + count))
        return false;

    bool *outer = place->evaluated;
    AUTO_FREE bool *own = memory_zeroed(count, sizeof *own);
    place->evaluated = own;
    bool passed = run_rules(run, node, place);
    place->evaluated = outer;

    for (size_t i = 0; passed && outer && i < count; i++)
        outer[i] |= own[i];
    return passed;
}

bool run_node(struct run *run, const struct node *node, struct place *place)
{
    if (!run_spend(run, place, 1))
        return false;
    if (run->depth == SCHEMA_DEPTH_MAX)
        return stop(run, place, "the check reached its limit of $1 nested subschemas; nest less",
                    SCHEMA_DEPTH_MAX);
    if (node->is_false) {
        run->failure = (struct failure){ .value = place->value,
                                         .keyword = node->held_by,
                                         .complaint = "$v is not allowed here",
                                         .progress = progress_at(place, WRONG_TYPE) };
        return false;
    }

    bool has_children = place->type == JSON_ARRAY || place->type == JSON_OBJECT;
    bool tracked = has_children && (node->tracks_evaluated || place->evaluated);
    run->depth++;
    bool passed = tracked ? run_rules_tracked(run, node, place) : run_rules(run, node, place);
    run->depth--;
    return passed;
}

bool run_child(struct run *run, const struct node *node, struct place *parent,
               const struct json *child, size_t index)
{
    struct place place = place_in(parent, child);
    bool passed = run_node(run, node, &place);
    free(place.sorted_members);
    if (passed && parent->evaluated)
        parent->evaluated[index] = true;
    return passed;
}

static void run_done(struct run *run)
{
    matcher_free(run->matcher);
    buffer_done(&run->scratch);
}

int schema_check(const struct schema *schema, const struct json *value, struct error *err)
{
    if (!value)
        return error_set(err, ERR_MALFORMED, "at the root: there is no value");

    DONE(run_done) struct run run = { 0 };
    size_t steps = STEPS_BASE + STEPS_PER_BYTE * weight_of(value);
    run.steps = run.steps_left = steps < STEPS_MAX ? (int64_t)steps : STEPS_MAX;

    bool passed = run_child(&run, schema->root, &(struct place){ 0 }, value, 0);
    if (run.stop.complaint)
        return message_report(&run.stop, value, err);
    return passed ? 0 : message_report(&run.failure, value, err);
}
