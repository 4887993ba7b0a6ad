#include "shared/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *memory_checked(void *pointer)
{
    if (!pointer) {
        fputs("runfleet: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *memory_zeroed(size_t count, size_t size)
{
    return memory_checked(calloc(count > 0 ? count : 1, size));
}

void *memory_resize(void *pointer, size_t count, size_t size)
{
    return memory_checked(reallocarray(pointer, count > 0 ? count : 1, size));
}

char *memory_copy(const void *bytes, size_t size)
{
    char *copy = memory_checked(malloc(size + 1));
    if (size > 0)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *string_copy(const char *text)
{
    return text ? memory_copy(text, strlen(text)) : NULL;
}

char *string_vformat(const char *format, va_list arguments)
{
    char *text;
    return memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = string_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void memory_free_at(void *variable)
{
    free(*(void **)variable);
}
