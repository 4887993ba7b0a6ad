/* The keywords of JSON Schema: what each takes, and which function checks it. */
#pragma once

#include "shared/format/json.h"

#define KEYWORD_PARTNERS_MAX 2

enum draft {
    DRAFT_ANY,
    DRAFT_7,
    DRAFT_2020,
};

enum argument {
    TAKES_ANYTHING,
    TAKES_STRING,
    TAKES_BOOLEAN,
    TAKES_NUMBER,
    TAKES_DIVISOR,
    TAKES_COUNT,
    TAKES_TYPES,
    TAKES_VALUE,
    TAKES_VALUES,
    TAKES_PATTERN,
    TAKES_NAMES,
    TAKES_SCHEMA,
    TAKES_SCHEMAS,
    TAKES_SCHEMA_OR_SCHEMAS,
    TAKES_SCHEMAS_BY_NAME,
    TAKES_SCHEMAS_BY_PATTERN,
    TAKES_NAMES_BY_NAME,
    TAKES_EITHER_BY_NAME,
};

struct run;
struct rule;
struct place;

/* Whether the value at `place` keeps the rule. If not, run->failure says why. */
typedef bool rule_check(struct run *run, const struct rule *rule, struct place *place);

struct keyword {
    const char *name;
    enum argument takes;
    enum json_type applies_to; /* JSON_ABSENT for every type. */
    rule_check *check;         /* NULL if it only annotates, or is checked by a partner. */
    enum draft only_in;
    bool in_place; /* Its subschemas apply to the value itself, not to a part of it. */
    const char *partners[KEYWORD_PARTNERS_MAX]; /* The siblings that its meaning depends on. */
};

/* Rules are checked in the order of the addresses that this gives. NULL for any other name. */
const struct keyword *keyword_find(const char *name, enum draft draft);

/* Why keyword_find() gave NULL, and what to do about it. The caller frees it. */
char *keyword_explain_refusal(const char *name, enum draft draft);
