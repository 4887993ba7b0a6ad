/* Turns a document into a graph. compile.c walks the subschemas, argument.c reads what each keyword
 * takes, and link.c follows the references once every target is known. */
#pragma once

#include "shared/format/schema/graph.h"

struct compiler {
    struct schema *schema;
    struct node **list_end;
    size_t node_count;
    size_t pattern_count;
    struct map nodes_by_source; /* The key is the address of the JSON value. */
    struct map nodes_by_uri;    /* "URI" for an $id, and "URI#name" for an anchor. */
    struct error *err;
    size_t refusals;
    struct problems *problems; /* If set, it gets every refusal, with these two. */
    const char *file, *code;
};

/* Records why `part` of the document is refused, and is -1. */
#define refuse(compiler, part, ...) (compiler_record(compiler, part, __VA_ARGS__), -1)
void compiler_record(struct compiler *compiler, const struct json *part, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whether to give up after a part that gave `status`. A review goes on, to find more. */
bool compiler_stops(const struct compiler *compiler, int status);

/* The schema owns the node, even if this fails. `held_by` is the name of a keyword of `parent`. */
int compile_node(struct compiler *compiler, const struct node *parent, const char *held_by,
                 const struct json *source, struct node **ret_node);

/* Fills in a rule of `node` that has only its keyword and its argument. */
int compile_argument(struct compiler *compiler, const struct node *node, struct rule *rule);

/* Makes a node a target of references, and sets its base URI. Comes before its subschemas. */
int link_register(struct compiler *compiler, struct node *node);
/* Points each $ref at its node, and refuses loops that never move on to a part of the value. */
int link_references(struct compiler *compiler);
