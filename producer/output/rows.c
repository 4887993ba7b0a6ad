#include "producer/output/rows.h"

void print_row(const struct json *row, void *table)
{
    table_print(table, row);
}

void print_only_row(const struct settings *settings, const struct column *columns,
                    const struct json *row)
{
    struct table table = table_new(settings, columns);
    table_print(&table, row);
}
