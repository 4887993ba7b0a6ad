#include "producer/output/problems.h"

#include <stdio.h>

#include "shared/base/log.h"
#include "shared/base/text.h"

static void print_json(const struct problem *problem)
{
    AUTO_JSON struct json *row = json_new_object();
    json_put_boolean(row, "valid", false);
    json_put_string(row, "file", problem->file);
    json_put_string(row, "path", problem->pointer);
    json_put_string(row, "code", problem->code);
    json_put_string(row, "message", problem->message);
    table_print(&(struct table){ .as_json = true, .is_terminal = true }, row);
}

/* In the layout that compilers use, which editors know. */
static void print_text(const struct problem *problem)
{
    AUTO_FREE char *text =
        string_format("%s: %s%s%s [%s]", problem->file, problem->pointer,
                      *problem->pointer ? ": " : "", problem->message, problem->code);
    AUTO_BUFFER struct buffer line = { 0 };
    text_add_printable(&line, slice_of(text));
    puts(buffer_text(&line));
}

void problems_print(const struct problems *problems, bool as_json)
{
    for (size_t i = 0; i < problems->count; i++)
        (as_json ? print_json : print_text)(&problems->items[i]);
    if (problems->omitted > 0)
        log_warning("%zu more problems are not shown", problems->omitted);
}
