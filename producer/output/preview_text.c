#include "producer/output/preview_text.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/settings/output_table.h"

#define VALUE_BYTES_SHOWN 300
#define KEY_BYTES_SHOWN 60
/* Of each outcome, so that a rejected element is seen at the end of a long list too. */
#define ELEMENTS_SHOWN 10

static const struct {
    const char *title, *member;
} fields[] = {
    { "run id", "run_id" }, { "idempotency key", "idempotency_key" },
    { "labels", "labels" }, { "due", "due_at" },
    { "input", "input" },
};

static void add_cut(struct buffer *out, const struct json *value, size_t limit)
{
    AUTO_BUFFER struct buffer text = { 0 };
    table_add_text(&text, value);
    struct slice cut = utf8_prefix(buffer_slice(&text), limit);
    buffer_add_slice(out, cut);
    if (cut.size < text.size)
        buffer_printf(out, "... (%zu more bytes)", text.size - cut.size);
}

static void add_place(struct buffer *out, const struct json *row)
{
    int64_t sent_ms = json_integer(json_get(row, "timestamp"), 0);
    buffer_printf(out, "partition %" PRId64 ", offset %" PRId64,
                  json_integer(json_get(row, "partition"), 0),
                  json_integer(json_get(row, "offset"), 0));
    if (sent_ms > 0)
        buffer_printf(out, ", %s", clock_format(sent_ms).text);
    if (json_is_set(json_get(row, "key"))) {
        buffer_add_text(out, ", key ");
        add_cut(out, json_get(row, "key"), KEY_BYTES_SHOWN);
    }
    if (json_is_set(json_get(row, "route")))
        buffer_printf(out, ", by /routes/%" PRId64, json_integer(json_get(row, "route"), 0));
    buffer_add_char(out, '\n');
}

static void add_run(struct buffer *out, const struct json *run)
{
    const char *reason = json_get_string(run, "reason");
    const struct json *unit = json_get(run, "unit");
    if (reason) {
        buffer_printf(out, "%s (%s): ", json_get_string(run, "outcome"), reason);
        table_add_text(out, json_get(run, "message"));
    } else {
        buffer_add_text(out, json_is_true(json_get(run, "dry_run")) ? "dry run of " : "runs ");
        table_add_text(out, json_is_set(unit) ? unit : json_get(run, "kind"));
    }
    buffer_add_char(out, '\n');
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        const struct json *value = json_get(run, fields[i].member);
        if (!json_is_set(value))
            continue;
        buffer_printf(out, "    %-17s", fields[i].title);
        add_cut(out, value, VALUE_BYTES_SHOWN);
        buffer_add_char(out, '\n');
    }
}

void preview_add_row(struct buffer *out, const struct json *row)
{
    add_place(out, row);
    const struct json *causes = json_get(row, "skipped_because");
    JSON_FOR_EACH(cause, causes) {
        buffer_add_text(out, cause == json_first(causes) ? "  skipped: " : "    ");
        table_add_text(out, cause);
        buffer_add_char(out, '\n');
    }

    int64_t elements = json_integer(json_get(row, "elements"), 0), index = -1, shown = 0;
    size_t seen[2] = { 0 };
    JSON_FOR_EACH(run, json_get(row, "runs")) {
        index++;
        if (++seen[json_is_set(json_get(run, "reason"))] > ELEMENTS_SHOWN)
            continue;
        buffer_add_text(out, "  ");
        if (elements > 0)
            buffer_printf(out, "element %" PRId64 ": ", index);
        add_run(out, run);
        shown++;
    }
    if (shown < elements)
        buffer_printf(out, "  and %" PRId64 " more of its %" PRId64 " elements; see --json\n",
                      elements - shown, elements);
    else if (shown == 0 && !json_first(causes))
        buffer_printf(out, "  %s, but is too large to show\n", json_get_string(row, "outcome"));
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

void preview_add_counts(struct buffer *out, const struct preview_counts *counts)
{
    const size_t *records = counts->records, *runs = counts->runs;
    buffer_printf(out, "%zu record%s: %zu would run, %zu skipped, %zu rejected", counts->total,
                  plural(counts->total), records[FORECAST_RUN], records[FORECAST_SKIPPED],
                  records[FORECAST_REJECTED]);
    if (records[FORECAST_HELD] > 0)
        buffer_printf(out, ", %zu held", records[FORECAST_HELD]);
    if (runs[FORECAST_RUN] != records[FORECAST_RUN] ||
        runs[FORECAST_REJECTED] != records[FORECAST_REJECTED])
        buffer_printf(out, "; with their elements, %zu run%s and %zu rejection%s",
                      runs[FORECAST_RUN], plural(runs[FORECAST_RUN]), runs[FORECAST_REJECTED],
                      plural(runs[FORECAST_REJECTED]));
}
