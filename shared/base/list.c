#include "shared/base/list.h"

void link_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){ 0 };
}

void list_insert_after(struct list *list, struct link *previous, struct link *link)
{
    link_remove(link);
    struct link **before = previous ? &previous->next : &list->first;
    *link = (struct link){ .next = *before, .previous = previous, .list = list };
    *(link->next ? &link->next->previous : &list->last) = link;
    *before = link;
    list->count++;
}

void list_append(struct list *list, struct link *link)
{
    link_remove(link);
    list_insert_after(list, list->last, link);
}

struct link *list_pop(struct list *list)
{
    struct link *first = list->first;
    if (first)
        link_remove(first);
    return first;
}
