#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/schema/checks.h"
#include "shared/format/schema/compiler.h"
#include "shared/format/schema/message.h"

#define DOCUMENT_BYTES_MAX MIB
#define NODES_MAX 10000
#define KEYWORDS_PER_NODE_MAX 128

#define URI_OF_2020 "https://json-schema.org/draft/2020-12/schema"

static const struct {
    const char *uri;
    enum draft draft;
} drafts[] = {
    { URI_OF_2020, DRAFT_2020 },
    { "http://json-schema.org/draft-07/schema", DRAFT_7 },
    { "https://json-schema.org/draft-07/schema", DRAFT_7 },
};

void compiler_record(struct compiler *compiler, const struct json *part, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = string_vformat(format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer location = { 0 };
    message_add_location(&location, compiler->schema->document, part);
    error_record(compiler->err, ERR_MALFORMED, 0, "%s: %s", buffer_text(&location), cause);
    compiler->refusals++;
    if (!compiler->problems)
        return;
    AUTO_BUFFER struct buffer pointer = { 0 };
    message_find_pointer(&pointer, compiler->schema->document, part);
    problems_add(compiler->problems, compiler->file, buffer_text(&pointer), compiler->code, "%s",
                 cause);
}

bool compiler_stops(const struct compiler *compiler, int status)
{
    return status < 0 && (!compiler->problems || compiler->refusals > PROBLEMS_MAX ||
                          compiler->node_count > NODES_MAX);
}

static int read_draft(struct compiler *compiler, struct node *node)
{
    const struct json *declared = json_get(node->source, "$schema");
    if (!json_string(declared))
        return 0;

    for (size_t i = 0; i < ARRAY_LENGTH(drafts); i++) {
        const char *rest = text_after(json_string(declared), drafts[i].uri);
        if (text_equal(rest, "") || text_equal(rest, "#")) {
            node->draft = drafts[i].draft;
            return 0;
        }
    }
    return refuse(compiler, declared, "is neither draft 2020-12 nor draft 7; use " URI_OF_2020);
}

static int compare_rules(const void *left, const void *right)
{
    const struct rule *a = left, *b = right;
    return (a->keyword > b->keyword) - (a->keyword < b->keyword);
}

static int list_rules(struct compiler *compiler, struct node *node)
{
    size_t count = json_count(node->source);
    if (count > KEYWORDS_PER_NODE_MAX)
        return refuse(compiler, node->source, "has more than %d keywords; remove some",
                      KEYWORDS_PER_NODE_MAX);

    node->rules = memory_zeroed(count, sizeof *node->rules);
    JSON_FOR_EACH(member, node->source) {
        const struct keyword *keyword = keyword_find(json_key(member), node->draft);
        if (keyword) {
            node->rules[node->rule_count++] = (struct rule){ keyword, .argument = member };
        } else if (!text_after(json_key(member), "x-")) {
            AUTO_FREE char *why = keyword_explain_refusal(json_key(member), node->draft);
            if (compiler_stops(compiler, refuse(compiler, member, "%s", why)))
                return -1;
        }
    }
    qsort(node->rules, node->rule_count, sizeof *node->rules, compare_rules);
    return 0;
}

static const struct branch *find_tag(const struct node *node)
{
    const struct rule *properties = node_rule(node, "properties");
    for (size_t i = 0; properties && i < properties->branch_count; i++) {
        const struct node *property = properties->branches[i].node;
        if (property && node_rule(property, "const") && !property->sole_rule)
            return &properties->branches[i];
    }
    return NULL;
}

static int compile_rules(struct compiler *compiler, struct node *node)
{
    for (size_t i = 0; i < node->rule_count; i++) {
        struct rule *rule = &node->rules[i];
        if (compiler_stops(compiler, compile_argument(compiler, node, rule)))
            return -1;
        for (size_t j = 0; j < KEYWORD_PARTNERS_MAX && rule->keyword->partners[j]; j++)
            rule->partners[j] = node_rule(node, rule->keyword->partners[j]);
        node->tracks_evaluated |= rule->keyword->check == check_unevaluated;
    }
    node->tag = find_tag(node);
    return 0;
}

int compile_node(struct compiler *compiler, const struct node *parent, const char *held_by,
                 const struct json *source, struct node **ret_node)
{
    enum json_type type = json_type(source);
    if (type != JSON_OBJECT && type != JSON_BOOLEAN)
        return refuse(compiler, source, "is %s; write a schema: an object, true or false",
                      json_type_name(type));
    if (++compiler->node_count > NODES_MAX)
        return refuse(compiler, source, "is past the limit of %d subschemas; share some by $ref",
                      NODES_MAX);

    struct node *node = NEW(struct node);
    *node = (struct node){ .source = source,
                           .held_by = held_by,
                           .base_uri = parent->base_uri,
                           .draft = parent->draft,
                           .is_false = type == JSON_BOOLEAN && !json_is_true(source) };
    *compiler->list_end = node;
    compiler->list_end = &node->next;

    if (read_draft(compiler, node) < 0 || list_rules(compiler, node) < 0)
        return -1;
    if (node->draft == DRAFT_7)
        node->sole_rule = node_rule(node, "$ref");
    if (compiler_stops(compiler, link_register(compiler, node)) ||
        compile_rules(compiler, node) < 0)
        return -1;
    *ret_node = node;
    return 0;
}

static void compiler_done(struct compiler *compiler)
{
    map_done(&compiler->nodes_by_source);
    map_done(&compiler->nodes_by_uri);
}

static int compile(struct compiler *compiler, const struct json *document,
                   struct schema **ret_schema)
{
    AUTO(schema_free) struct schema *schema = NEW(struct schema);
    schema->document = json_copy(document);
    compiler->schema = schema;
    compiler->list_end = &schema->root;

    AUTO_FREE char *text = document ? json_print(document, JSON_COMPACT) : NULL;
    if (slice_of(text).size > DOCUMENT_BYTES_MAX)
        return refuse(compiler, schema->document,
                      "is larger than %zu bytes; share subschemas by $ref", DOCUMENT_BYTES_MAX);
    const struct node outside = { .base_uri = "", .draft = DRAFT_2020 };
    if (compile_node(compiler, &outside, "false", schema->document, &schema->root) < 0 ||
        link_references(compiler) < 0 || compiler->refusals > 0)
        return -1;

    *ret_schema = TAKE(schema);
    return 0;
}

int schema_compile(const struct json *document, struct schema **ret_schema, struct error *err)
{
    DONE(compiler_done) struct compiler compiler = { .err = err };
    return compile(&compiler, document, ret_schema);
}

void schema_review(const struct json *document, const char *file, const char *code,
                   struct problems *problems)
{
    struct error err;
    AUTO(schema_free) struct schema *schema = NULL;
    DONE(compiler_done)
    struct compiler compiler = { .err = &err, .problems = problems, .file = file, .code = code };
    compile(&compiler, document, &schema);
}
