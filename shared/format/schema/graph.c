#include "shared/format/schema/graph.h"

#include <stdlib.h>

#include "shared/base/text.h"

const struct rule *node_rule(const struct node *node, const char *keyword)
{
    for (size_t i = 0; i < node->rule_count; i++)
        if (text_equal(node->rules[i].keyword->name, keyword))
            return &node->rules[i];
    return NULL;
}

static void rule_done(struct rule *rule)
{
    for (size_t i = 0; i < rule->branch_count; i++)
        pattern_free(rule->branches[i].pattern);
    free(rule->branches);
    map_done(&rule->index);
    pattern_free(rule->pattern);
}

void schema_free(struct schema *schema)
{
    if (!schema)
        return;
    for (struct node *node = schema->root, *next; node; node = next) {
        next = node->next;
        for (size_t i = 0; i < node->rule_count; i++)
            rule_done(&node->rules[i]);
        free(node->rules);
        free(node);
    }
    strings_done(&schema->base_uris);
    json_free(schema->document);
    free(schema);
}
