#include "shared/base/map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct pair {
    struct slice key;
    void *value;
    char key_bytes[];
};

struct visitor {
    void (*visit)(void *value, void *context);
    void *context;
};

static int compare(const void *left, const void *right)
{
    struct slice a = ((const struct pair *)left)->key;
    struct slice b = ((const struct pair *)right)->key;
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static struct pair *find(const struct map *map, struct slice key)
{
    struct pair **node = tfind(&(struct pair){ .key = key }, &map->root, compare);
    return node ? *node : NULL;
}

void *map_get(const struct map *map, struct slice key)
{
    struct pair *pair = find(map, key);
    return pair ? pair->value : NULL;
}

void *map_put(struct map *map, struct slice key, void *value)
{
    struct pair *pair = find(map, key);
    if (!pair) {
        pair = memory_zeroed(1, sizeof *pair + key.size);
        if (key.size > 0)
            memcpy(pair->key_bytes, key.data, key.size);
        pair->key = (struct slice){ pair->key_bytes, key.size };
        memory_checked(tsearch(pair, &map->root, compare));
        map->count++;
    }
    void *old = pair->value;
    pair->value = value;
    return old;
}

void *map_remove(struct map *map, struct slice key)
{
    AUTO_FREE struct pair *pair = find(map, key);
    if (!pair)
        return NULL;
    tdelete(pair, &map->root, compare);
    map->count--;
    return pair->value;
}

static void visit_node(const void *node, VISIT order, void *closure)
{
    const struct visitor *visitor = closure;
    if (order == postorder || order == leaf) /* What <search.h> calls postorder is in-order. */
        visitor->visit((*(struct pair *const *)node)->value, visitor->context);
}

void map_visit(const struct map *map, void (*visit)(void *value, void *context), void *context)
{
    twalk_r(map->root, visit_node, &(struct visitor){ visit, context });
}

static void line_up(void *value, void *context)
{
    void ***next = context;
    *(*next)++ = value;
}

void **map_values(const struct map *map)
{
    void **values = memory_zeroed(map->count + 1, sizeof *values);
    map_visit(map, line_up, &(void **){ values });
    return values;
}

void map_clear(struct map *map, void (*destroy)(void *value))
{
    while (map->root) {
        void *value = map_remove(map, (*(struct pair **)map->root)->key);
        if (destroy)
            destroy(value);
    }
}

void map_done(struct map *map)
{
    map_clear(map, NULL);
}
