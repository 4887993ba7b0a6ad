#include "shared/format/problems.h"

#include <stdlib.h>

#define PROBLEMS_IN_ERROR 3

void problems_add(struct problems *problems, const char *file, const char *pointer,
                  const char *code, const char *format, ...)
{
    if (problems->count == PROBLEMS_MAX) {
        problems->omitted++;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    problems->items = memory_resize(problems->items, problems->count + 1, sizeof *problems->items);
    problems->items[problems->count++] = (struct problem){
        .file = string_copy(file),
        .pointer = string_copy(pointer),
        .code = code,
        .message = string_vformat(format, arguments),
    };
    va_end(arguments);
}

size_t problems_total(const struct problems *problems)
{
    return problems->count + problems->omitted;
}

int problems_to_error(const struct problems *problems, enum error_code code, struct error *err)
{
    if (problems->count == 0)
        return 0;

    *err = (struct error){ .code = code };
    for (size_t i = 0; i < problems->count && i < PROBLEMS_IN_ERROR; i++) {
        const struct problem *problem = &problems->items[i];
        error_append(err, "%s%s%s%.100s%s%s", i > 0 ? ". " : "", problem->file,
                     *problem->file ? ": " : "", problem->pointer, *problem->pointer ? ": " : "",
                     problem->message);
    }
    if (problems->count > PROBLEMS_IN_ERROR)
        error_append(err, " (and %zu more)", problems_total(problems) - PROBLEMS_IN_ERROR);
    return -1;
}

void problems_done(struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++) {
        free(problems->items[i].file);
        free(problems->items[i].pointer);
        free(problems->items[i].message);
    }
    free(problems->items);
    *problems = (struct problems){ 0 };
}
