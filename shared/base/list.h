/* An intrusive doubly linked list. A zeroed list is empty, and a zeroed link is in no list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shared/base/memory.h"

struct link {
    struct link *next;
    struct link *previous;
    struct list *list;
};

struct list {
    struct link *first;
    struct link *last;
    size_t count;
};

/* The object that `link` is the `member` of, or NULL for NULL. */
#define LINK_OWNER(link, type, member) ((type *)link_owner(link, offsetof(type, member)))
#define LIST_FIRST(list, type, member) LINK_OWNER((list)->first, type, member)
#define LIST_POP(list, type, member) LINK_OWNER(list_pop(list), type, member)

/* The body may remove the current item, and no other. */
#define LIST_FOR_EACH(item, list, type, member)                                                    \
    for (__typeof__(type) *item = LIST_FIRST(list, type, member), *item##_next;                    \
         item && (item##_next = LINK_OWNER(item->member.next, type, member), true);                \
         item = item##_next)

static inline void *link_owner(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* Takes the link out of whichever list holds it, if any does. */
void link_remove(struct link *link);

/* Both first take the link out of its old list. A NULL `previous` means the front. */
void list_insert_after(struct list *list, struct link *previous, struct link *link);
void list_append(struct list *list, struct link *link);

struct link *list_pop(struct list *list);
