#include "shared/format/schema/keywords.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/format/schema/checks.h"

#define ANY_TYPE JSON_ABSENT

/* Cheap checks come first, and those that ask what the others evaluated come last. */
static const struct keyword keywords[] = {
    { "type", TAKES_TYPES, ANY_TYPE, .check = check_type },
    { "const", TAKES_VALUE, ANY_TYPE, .check = check_const },
    { "enum", TAKES_VALUES, ANY_TYPE, .check = check_enum },

    { "minimum", TAKES_NUMBER, JSON_NUMBER, .check = check_minimum },
    { "maximum", TAKES_NUMBER, JSON_NUMBER, .check = check_maximum },
    { "exclusiveMinimum", TAKES_NUMBER, JSON_NUMBER, .check = check_exclusive_minimum },
    { "exclusiveMaximum", TAKES_NUMBER, JSON_NUMBER, .check = check_exclusive_maximum },
    { "multipleOf", TAKES_DIVISOR, JSON_NUMBER, .check = check_multiple_of },
    /* Pydantic's names for the bounds of a union, or of a field that has a validator. */
    { "ge", TAKES_NUMBER, JSON_NUMBER, .check = check_minimum },
    { "le", TAKES_NUMBER, JSON_NUMBER, .check = check_maximum },
    { "gt", TAKES_NUMBER, JSON_NUMBER, .check = check_exclusive_minimum },
    { "lt", TAKES_NUMBER, JSON_NUMBER, .check = check_exclusive_maximum },
    { "multiple_of", TAKES_DIVISOR, JSON_NUMBER, .check = check_multiple_of },

    { "minLength", TAKES_COUNT, JSON_STRING, .check = check_min_size },
    { "maxLength", TAKES_COUNT, JSON_STRING, .check = check_max_size },
    { "pattern", TAKES_PATTERN, JSON_STRING, .check = check_pattern },

    { "minItems", TAKES_COUNT, JSON_ARRAY, .check = check_min_size },
    { "maxItems", TAKES_COUNT, JSON_ARRAY, .check = check_max_size },
    { "prefixItems", TAKES_SCHEMAS, JSON_ARRAY, check_items, .only_in = DRAFT_2020 },
    { "items", TAKES_SCHEMA, JSON_ARRAY, check_items, DRAFT_2020, .partners = { "prefixItems" } },
    { "items", TAKES_SCHEMA_OR_SCHEMAS, JSON_ARRAY, check_items, .only_in = DRAFT_7 },
    { "additionalItems", TAKES_SCHEMA, JSON_ARRAY, check_additional_items, DRAFT_7,
      .partners = { "items" } },
    { "contains", TAKES_SCHEMA, JSON_ARRAY, check_contains,
      .partners = { "minContains", "maxContains" } },
    { "minContains", TAKES_COUNT, .only_in = DRAFT_2020 },
    { "maxContains", TAKES_COUNT, .only_in = DRAFT_2020 },
    { "uniqueItems", TAKES_BOOLEAN, JSON_ARRAY, .check = check_unique_items },

    { "minProperties", TAKES_COUNT, JSON_OBJECT, .check = check_min_size },
    { "maxProperties", TAKES_COUNT, JSON_OBJECT, .check = check_max_size },
    { "required", TAKES_NAMES, JSON_OBJECT, .check = check_required },
    { "propertyNames", TAKES_SCHEMA, JSON_OBJECT, .check = check_property_names },
    { "properties", TAKES_SCHEMAS_BY_NAME, JSON_OBJECT, .check = check_properties },
    { "patternProperties", TAKES_SCHEMAS_BY_PATTERN, JSON_OBJECT,
      .check = check_pattern_properties },
    { "additionalProperties", TAKES_SCHEMA, JSON_OBJECT, check_additional_properties,
      .partners = { "properties", "patternProperties" } },
    { "dependentRequired", TAKES_NAMES_BY_NAME, JSON_OBJECT, check_dependencies,
      .only_in = DRAFT_2020 },
    { "dependentSchemas", TAKES_SCHEMAS_BY_NAME, JSON_OBJECT, check_dependencies, DRAFT_2020,
      .in_place = true },
    { "dependencies", TAKES_EITHER_BY_NAME, JSON_OBJECT, check_dependencies, DRAFT_7,
      .in_place = true },

    { "$ref", TAKES_STRING, ANY_TYPE, check_ref, .in_place = true },
    { "allOf", TAKES_SCHEMAS, ANY_TYPE, check_all_of, .in_place = true },
    { "anyOf", TAKES_SCHEMAS, ANY_TYPE, check_any_of, .in_place = true },
    { "oneOf", TAKES_SCHEMAS, ANY_TYPE, check_one_of, .in_place = true },
    { "not", TAKES_SCHEMA, ANY_TYPE, check_not, .in_place = true },
    { "if", TAKES_SCHEMA, ANY_TYPE, check_if, .in_place = true, .partners = { "then", "else" } },
    { "then", TAKES_SCHEMA, .in_place = true },
    { "else", TAKES_SCHEMA, .in_place = true },

    { "unevaluatedItems", TAKES_SCHEMA, JSON_ARRAY, check_unevaluated, .only_in = DRAFT_2020 },
    { "unevaluatedProperties", TAKES_SCHEMA, JSON_OBJECT, check_unevaluated,
      .only_in = DRAFT_2020 },

    { "$schema", .takes = TAKES_STRING },
    { "$id", .takes = TAKES_STRING },
    { "$anchor", TAKES_STRING, .only_in = DRAFT_2020 },
    { "$dynamicAnchor", TAKES_STRING, .only_in = DRAFT_2020 },
    { "$defs", .takes = TAKES_SCHEMAS_BY_NAME },
    { "definitions", .takes = TAKES_SCHEMAS_BY_NAME },

    { "$comment", .takes = TAKES_STRING },
    { "title", .takes = TAKES_STRING },
    { "description", .takes = TAKES_STRING },
    { "default", .takes = TAKES_ANYTHING },
    { "examples", .takes = TAKES_ANYTHING },
    { "deprecated", .takes = TAKES_ANYTHING },
    { "readOnly", .takes = TAKES_BOOLEAN },
    { "writeOnly", .takes = TAKES_BOOLEAN },
    { "format", .takes = TAKES_STRING },
    { "contentEncoding", .takes = TAKES_STRING },
    { "contentMediaType", .takes = TAKES_STRING },
    { "contentSchema", .takes = TAKES_ANYTHING },
    /* Annotations that Pydantic and Zod add. */
    { "discriminator", .takes = TAKES_ANYTHING },
    { "errorMessage", .takes = TAKES_ANYTHING },
    { "example", .takes = TAKES_ANYTHING },
    { "id", .takes = TAKES_STRING },
    { "markdownDescription", .takes = TAKES_STRING },
};

static const struct {
    const char *name;
    const char *remedy;
} unsupported[] = {
    { "$dynamicRef", "use $ref" },
    { "$recursiveRef", "use $ref" },
    { "$recursiveAnchor", "use $anchor" },
    { "$vocabulary", "remove it, as only the standard vocabularies are known" },
    { "nullable", "add \"null\" to the type" },
};

static bool belongs_to(const struct keyword *keyword, enum draft draft)
{
    return keyword->only_in == DRAFT_ANY || draft == DRAFT_ANY || keyword->only_in == draft;
}

const struct keyword *keyword_find(const char *name, enum draft draft)
{
    for (size_t i = 0; i < ARRAY_LENGTH(keywords); i++)
        if (strcmp(keywords[i].name, name) == 0 && belongs_to(&keywords[i], draft))
            return &keywords[i];
    return NULL;
}

char *keyword_explain_refusal(const char *name, enum draft draft)
{
    if (keyword_find(name, DRAFT_ANY))
        return string_format("is a keyword of draft %s only; declare that draft in $schema",
                             draft == DRAFT_7 ? "2020-12" : "7");

    for (size_t i = 0; i < ARRAY_LENGTH(unsupported); i++)
        if (strcmp(unsupported[i].name, name) == 0)
            return string_format("is not supported; %s", unsupported[i].remedy);

    struct suggestion suggestion = { .word = name };
    for (size_t i = 0; i < ARRAY_LENGTH(keywords); i++)
        if (belongs_to(&keywords[i], draft))
            suggestion_offer(&suggestion, keywords[i].name);
    if (suggestion.best)
        return string_format("is not a known keyword; did you mean %s?", suggestion.best);
    return string_copy("is not a known keyword; remove it, or start its name with x-");
}
