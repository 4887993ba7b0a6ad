/* YAML that people write, read into a JSON tree. This is the only module that knows libyaml.
 *
 * Both readers fail with ERR_MALFORMED, naming line, column, cause and remedy. A message never
 * quotes the document, which may hold secrets. Any thread may call them. */
#pragma once

#include "shared/format/json.h"

#define YAML_BYTES_MAX MIB
/* The memory that the copies made for aliases and merges may take, all told. */
#define YAML_COPIES_BYTES_MAX (16 * MIB)

/* Reads one document by the core schema of YAML 1.2: `yes` and `1:30` are strings, and a number
 * keeps its exact value. The text is UTF-8, or UTF-16 with a byte order mark. Aliases and `<<` are
 * expanded, a key is the text that it was written as, and an empty document gives null.
 *
 * Refuses what is ambiguous or unbounded: a repeated key, several documents, an integer with a
 * leading zero (010 is 8 to some readers and 10 to others), .nan and .inf, tags that JSON has no
 * type for, nesting past JSON_DEPTH_MAX, and going past either limit above. */
int yaml_parse(struct slice text, struct json **ret_value, struct error *err);

struct yaml_limits {
    size_t bytes;
    size_t events; /* A scalar is one; the stream, a document and a collection are two each. */
    size_t depth;  /* Nested collections, the root included. At most JSON_DEPTH_MAX. */
};

/* A document with several faults has the first of these, except that among those marked "met"
 * it has the one that comes first in the text. */
enum yaml_fault {
    YAML_FAULT_TOO_LARGE,
    YAML_FAULT_NOT_UTF8,
    YAML_FAULT_TOO_COMPLEX, /* Met. */
    YAML_FAULT_ALIAS,       /* Met. */
    YAML_FAULT_DOCUMENTS,   /* Met. */
    YAML_FAULT_TOO_DEEP,    /* Met. */
    YAML_FAULT_SYNTAX,      /* Met. */
    YAML_FAULT_REPEATED_KEY,
    YAML_FAULT_ROOT,
};

/* Reads one UTF-8 document without aliases, whose root is a mapping with strings for keys, by the
 * types of YAML 1.1: `yes` and `off` are booleans, and `0x10`, `1_000` and `1:30` are integers.
 * An octal integer is refused if it would be another number in decimal.
 *
 * What JSON lacks takes a form that a schema can refuse in its place. A date, .inf, .nan, binary
 * data or a set is an object whose one key is its tag: {"!!timestamp": "2026-01-31"}. Below the
 * root, a key that is not a string is "? " and its JSON: `on: 1` gives {"? true": 1}.
 *
 * `ret_fault` is written only on failure. */
int yaml_parse_strict(struct slice text, const struct yaml_limits *limits, struct json **ret_value,
                      enum yaml_fault *ret_fault, struct error *err);
