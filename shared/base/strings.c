#include "shared/base/strings.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/buffer.h"

void strings_add_owned(struct strings *list, char *text)
{
    /* The capacity is implied: it doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = memory_resize(list->items, 2 * list->count + 2, sizeof(char *));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_add_owned(list, string_copy(text));
}

void strings_add_all(struct strings *list, const struct strings *others)
{
    for (size_t i = 0; i < others->count; i++)
        strings_add(list, others->items[i]);
}

void strings_add_split(struct strings *list, const char *text, char separator)
{
    while (*text) {
        text += strspn(text, " ");
        const char *end = strchrnul(text, separator);
        size_t size = (size_t)(end - text);
        while (size > 0 && text[size - 1] == ' ')
            size--;
        if (size > 0)
            strings_add_owned(list, memory_copy(text, size));
        text = *end ? end + 1 : end;
    }
}

static char **find_variable(const struct strings *list, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, size) == 0 && list->items[i][size] == '=')
            return &list->items[i];
    return NULL;
}

void strings_set_variable(struct strings *list, const char *name, const char *value)
{
    char *entry = memory_resize(NULL, strlen(name) + strlen(value) + sizeof "=", 1);
    stpcpy(stpcpy(stpcpy(entry, name), "="), value);
    char **place = find_variable(list, name);
    if (place) {
        free(*place);
        *place = entry;
    } else {
        strings_add_owned(list, entry);
    }
}

void strings_set_variables(struct strings *list, const struct strings *variables)
{
    /* There may be many thousands of the new ones, so they are not set one by one. */
    struct strings merged = { 0 };
    strings_add_all(&merged, variables);
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *name = memory_copy(list->items[i], strcspn(list->items[i], "="));
        if (!strings_variable(variables, name))
            strings_add(&merged, list->items[i]);
    }
    strings_done(list);
    *list = merged;
}

const char *strings_variable(const struct strings *list, const char *name)
{
    char **place = find_variable(list, name);
    return place ? *place + strlen(name) + 1 : NULL;
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof(char *), compare);
}

size_t strings_bytes(const struct strings *list)
{
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++)
        total += strlen(list->items[i]) + 1;
    return total;
}

char *strings_join(const struct strings *list, const char *separator)
{
    struct buffer joined = { 0 };
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&joined, "%s%s", i > 0 ? separator : "", list->items[i]);
    return buffer_take_text(&joined);
}

void strings_done(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){ 0 };
}
