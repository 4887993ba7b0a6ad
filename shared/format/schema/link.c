#include <string.h>

#include "shared/format/schema/checks.h"
#include "shared/format/schema/compiler.h"
#include "shared/format/schema/uri.h"

#define URI_BYTES_MAX 2048

static struct slice address_key(const uintptr_t *address)
{
    return (struct slice){ (const char *)address, sizeof *address };
}

static int claim(struct compiler *compiler, struct node *node, const struct json *part,
                 const char *uri)
{
    const struct node *holder = map_put(&compiler->nodes_by_uri, slice_of(uri), node);
    if (holder && holder != node)
        return refuse(compiler, part, "names another subschema too; make the names differ");
    return 0;
}

static int claim_anchor(struct compiler *compiler, struct node *node, const struct json *part,
                        const char *name)
{
    if (*name == '\0' || strpbrk(name, "#/"))
        return refuse(compiler, part, "is no anchor; write a plain name, without # or /");
    AUTO_FREE char *uri = string_format("%s#%s", node->base_uri, name);
    return claim(compiler, node, part, uri);
}

static int register_id(struct compiler *compiler, struct node *node, const struct json *id)
{
    const char *text = json_string(id);
    if (*text != '#' && *text != '\0') {
        char *uri = uri_resolve(node->base_uri, text);
        strings_add_owned(&compiler->schema->base_uris, uri);
        node->base_uri = uri;
        if (strlen(uri) > URI_BYTES_MAX)
            return refuse(compiler, id, "makes a URI of over %d bytes; shorten it", URI_BYTES_MAX);
        if (claim(compiler, node, id, uri) < 0)
            return -1;
    }

    AUTO_FREE char *fragment = uri_fragment(text);
    if (*fragment == '\0')
        return 0;
    if (node->draft != DRAFT_7)
        return refuse(compiler, id, "has a fragment; put that name in $anchor");
    return claim_anchor(compiler, node, id, fragment);
}

int link_register(struct compiler *compiler, struct node *node)
{
    uintptr_t address = (uintptr_t)node->source;
    map_put(&compiler->nodes_by_source, address_key(&address), node);

    const struct json *id = json_get(node->source, "$id");
    if (json_string(id) && !node->sole_rule && register_id(compiler, node, id) < 0)
        return -1;
    if (node == compiler->schema->root)
        map_put(&compiler->nodes_by_uri, slice_of(node->base_uri), node);

    /* To a $ref, a dynamic anchor is an anchor like any other. */
    static const char *const anchor_keywords[] = { "$anchor", "$dynamicAnchor" };
    for (size_t i = 0; i < ARRAY_LENGTH(anchor_keywords); i++) {
        const struct json *anchor = json_get(node->source, anchor_keywords[i]);
        if (json_string(anchor) && claim_anchor(compiler, node, anchor, json_string(anchor)) < 0)
            return -1;
    }
    return 0;
}

static int resolve(struct compiler *compiler, const struct node *node, struct rule *reference)
{
    AUTO_FREE char *uri = uri_resolve(node->base_uri, json_string(reference->argument));
    AUTO_FREE char *fragment = uri_fragment(json_string(reference->argument));

    const struct node *resource = map_get(&compiler->nodes_by_uri, slice_of(uri));
    if (!resource)
        return refuse(compiler, reference->argument,
                      "refers to another document; copy that schema into $defs");

    if (*fragment == '\0' || *fragment == '/') {
        uintptr_t address = (uintptr_t)json_at(resource->source, fragment);
        reference->node = map_get(&compiler->nodes_by_source, address_key(&address));
    } else {
        AUTO_FREE char *anchor = string_format("%s#%s", uri, fragment);
        reference->node = map_get(&compiler->nodes_by_uri, slice_of(anchor));
    }
    if (!reference->node)
        return refuse(compiler, reference->argument,
                      "refers to no subschema; correct it, or add its target to $defs");
    return 0;
}

/* A depth-first search of the subschemas that apply in place. `via` is what led to `node`. */
static int refuse_loops(struct compiler *compiler, struct node *node, const struct json *via,
                        unsigned depth)
{
    if (!node || node->loop_search == VISITED)
        return 0;
    if (node->loop_search == VISITING)
        return refuse(
            compiler, via,
            "loops without end; recurse only through a keyword such as properties or items");
    if (depth == SCHEMA_DEPTH_MAX)
        return refuse(compiler, via, "is past the limit of %d nested subschemas; shorten the chain",
                      SCHEMA_DEPTH_MAX);

    node->loop_search = VISITING;
    for (size_t i = 0; i < node->rule_count; i++) {
        const struct rule *rule = &node->rules[i];
        if (!rule->keyword->in_place || (node->sole_rule && rule != node->sole_rule))
            continue;
        if (refuse_loops(compiler, rule->node, rule->argument, depth + 1) < 0)
            return -1;
        for (size_t j = 0; j < rule->branch_count; j++)
            if (refuse_loops(compiler, rule->branches[j].node, rule->argument, depth + 1) < 0)
                return -1;
    }
    node->loop_search = VISITED;
    return 0;
}

int link_references(struct compiler *compiler)
{
    for (struct node *node = compiler->schema->root; node; node = node->next)
        for (size_t i = 0; i < node->rule_count; i++)
            if (node->rules[i].keyword->check == check_ref &&
                json_string(node->rules[i].argument) &&
                compiler_stops(compiler, resolve(compiler, node, &node->rules[i])))
                return -1;

    for (struct node *node = compiler->schema->root; node; node = node->next)
        if (refuse_loops(compiler, node, node->source, 0) < 0)
            return -1;
    return 0;
}
