/* An ordered map from byte strings to pointers. It copies the keys and borrows the values.
 * It is a balanced tree, so no choice of keys can slow it down. A zeroed map is empty. */
#pragma once

#include "shared/base/buffer.h"

struct map {
    void *root;
    size_t count;
};

void *map_get(const struct map *map, struct slice key);

/* Both return the value that was there, or NULL. */
void *map_put(struct map *map, struct slice key, void *value);
void *map_remove(struct map *map, struct slice key);

/* Visits the values in byte order of their keys. `visit` must not change the map. */
void map_visit(const struct map *map, void (*visit)(void *value, void *context), void *context);

/* The values in that order, and then NULL. The caller frees the array. */
void **map_values(const struct map *map);
/* Loops over the values that the map has at the start, so the body may change the map. */
#define MAP_FOR_EACH(item, map, type)                                                              \
    for (void **item##_all AUTO_FREE = map_values(map), **item##_at = item##_all; item##_at;       \
         item##_at = NULL)                                                                         \
        for (__typeof__(type) *item; (item = *item##_at++);)

/* Empties the map, passing each value to `destroy` unless that is NULL. */
void map_clear(struct map *map, void (*destroy)(void *value));
void map_done(struct map *map);
