#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/format/number.h"
#include "shared/format/schema/compiler.h"
#include "shared/format/schema/fingerprint.h"

#define PATTERNS_MAX 1000
#define DIVISOR_DIGITS_MAX 18

/* In the order of `enum json_type` from JSON_NULL on, and then TYPE_BIT_INTEGER. */
static const char *const type_names[] = {
    "null", "boolean", "number", "string", "array", "object", "integer", NULL,
};

static int expect(struct compiler *compiler, const struct json *part, enum json_type type)
{
    if (json_type(part) == type)
        return 0;
    return refuse(compiler, part, "is %s; write %s", json_type_name(json_type(part)),
                  json_type_name(type));
}

static int read_divisor(struct compiler *compiler, const struct json *argument)
{
    if (expect(compiler, argument, JSON_NUMBER) < 0)
        return -1;
    DONE(decimal_done) struct decimal divisor = decimal_read(json_number_text(argument));
    if (divisor.negative || divisor.digits.size == 0 || divisor.digits.size > DIVISOR_DIGITS_MAX)
        return refuse(
            compiler, argument,
            "is no usable divisor; write a number above 0 with at most %d significant digits",
            DIVISOR_DIGITS_MAX);
    return 0;
}

static int read_count(struct compiler *compiler, struct rule *rule)
{
    const char *text = json_number_text(rule->argument);
    if (!text || !number_is_whole(text) || number_compare(text, "0") < 0)
        return refuse(compiler, rule->argument, "is no count; write a whole number, 0 or more");
    int64_t count;
    rule->count = number_to_integer(text, &count) ? (size_t)count : SIZE_MAX;
    return 0;
}

static int read_type(struct compiler *compiler, struct rule *rule, const struct json *name)
{
    int choice = json_string(name) ? text_choice(json_string(name), type_names) : -1;
    if (choice < 0) {
        AUTO_FREE char *choices = text_list_choices(type_names);
        return refuse(compiler, name, "is no type; write one of %s", choices);
    }
    rule->types |= TYPE_BIT(JSON_NULL + choice);
    return 0;
}

static int read_types(struct compiler *compiler, struct rule *rule)
{
    if (json_type(rule->argument) != JSON_ARRAY || !json_first(rule->argument))
        return read_type(compiler, rule, rule->argument);
    JSON_FOR_EACH(name, rule->argument)
        if (compiler_stops(compiler, read_type(compiler, rule, name)))
            return -1;
    return 0;
}

static void allow_value(struct rule *rule, const struct json *value)
{
    AUTO_BUFFER struct buffer fingerprint = { 0 };
    fingerprint_add(&fingerprint, value);
    map_put(&rule->index, buffer_slice(&fingerprint), rule);
    rule->types |= TYPE_BIT(json_type(value));
}

static int read_values(struct compiler *compiler, struct rule *rule)
{
    if (expect(compiler, rule->argument, JSON_ARRAY) < 0)
        return -1;
    JSON_FOR_EACH(value, rule->argument)
        allow_value(rule, value);
    return 0;
}

static int read_pattern(struct compiler *compiler, const struct json *part, const char *source,
                        struct pattern **ret_pattern)
{
    if (!source)
        return expect(compiler, part, JSON_STRING);
    if (++compiler->pattern_count > PATTERNS_MAX)
        return refuse(compiler, part, "is past the limit of %d patterns; share some by $ref",
                      PATTERNS_MAX);

    struct error cause;
    if (pattern_compile(source, ret_pattern, &cause) < 0)
        return refuse(compiler, part, "is no usable pattern (%s); write an ECMA-262 expression",
                      cause.message);
    return 0;
}

static int read_names(struct compiler *compiler, const struct json *names)
{
    if (json_type(names) != JSON_ARRAY)
        return refuse(compiler, names, "is %s; write an array of property names",
                      json_type_name(json_type(names)));
    JSON_FOR_EACH(name, names)
        if (compiler_stops(compiler, expect(compiler, name, JSON_STRING)))
            return -1;
    return 0;
}

static int read_branch(struct compiler *compiler, const struct node *node,
                       const struct keyword *keyword, struct branch *branch)
{
    const struct json *source = branch->source;
    if (keyword->takes == TAKES_NAMES_BY_NAME ||
        (keyword->takes == TAKES_EITHER_BY_NAME && json_type(source) == JSON_ARRAY))
        return read_names(compiler, source);
    if (keyword->takes == TAKES_SCHEMAS_BY_PATTERN &&
        compiler_stops(compiler,
                       read_pattern(compiler, source, json_key(source), &branch->pattern)))
        return -1;
    return compile_node(compiler, node, keyword->name, source, &branch->node);
}

static int read_branches(struct compiler *compiler, const struct node *node, struct rule *rule,
                         enum json_type container)
{
    if (expect(compiler, rule->argument, container) < 0)
        return -1;

    rule->branches = memory_zeroed(json_count(rule->argument), sizeof *rule->branches);
    JSON_FOR_EACH(source, rule->argument) {
        struct branch *branch = &rule->branches[rule->branch_count++];
        branch->source = source;
        if (compiler_stops(compiler, read_branch(compiler, node, rule->keyword, branch)))
            return -1;
        if (container == JSON_OBJECT)
            map_put(&rule->index, slice_of(json_key(source)), branch);
    }
    return 0;
}

int compile_argument(struct compiler *compiler, const struct node *node, struct rule *rule)
{
    const struct json *argument = rule->argument;
    bool is_array = json_type(argument) == JSON_ARRAY;

    switch (rule->keyword->takes) {
    case TAKES_ANYTHING:
        return 0;
    case TAKES_STRING:
        return expect(compiler, argument, JSON_STRING);
    case TAKES_BOOLEAN:
        return expect(compiler, argument, JSON_BOOLEAN);
    case TAKES_NUMBER:
        rule->number = json_double(argument, 0);
        return expect(compiler, argument, JSON_NUMBER);
    case TAKES_DIVISOR:
        return read_divisor(compiler, argument);
    case TAKES_COUNT:
        return read_count(compiler, rule);
    case TAKES_TYPES:
        return read_types(compiler, rule);
    case TAKES_VALUE:
        allow_value(rule, argument);
        return 0;
    case TAKES_VALUES:
        return read_values(compiler, rule);
    case TAKES_PATTERN:
        return read_pattern(compiler, argument, json_string(argument), &rule->pattern);
    case TAKES_NAMES:
        return read_names(compiler, argument);
    case TAKES_SCHEMA:
        if (is_array && text_equal(rule->keyword->name, "items"))
            return refuse(compiler, argument, "is an array; use prefixItems, or declare draft 7");
        return compile_node(compiler, node, rule->keyword->name, argument, &rule->node);
    case TAKES_SCHEMAS:
        /* Zod writes an empty tuple with empty prefixItems, so only the others need a schema. */
        if (is_array && !json_first(argument) && rule->keyword->in_place)
            return refuse(compiler, argument, "is empty; list at least one schema");
        return read_branches(compiler, node, rule, JSON_ARRAY);
    case TAKES_SCHEMA_OR_SCHEMAS:
        return is_array ? read_branches(compiler, node, rule, JSON_ARRAY)
                        : compile_node(compiler, node, rule->keyword->name, argument, &rule->node);
    case TAKES_SCHEMAS_BY_NAME:
    case TAKES_SCHEMAS_BY_PATTERN:
    case TAKES_NAMES_BY_NAME:
    case TAKES_EITHER_BY_NAME:
        return read_branches(compiler, node, rule, JSON_OBJECT);
    }
    abort();
}
