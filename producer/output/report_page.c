#include "producer/output/report_page.h"

#include <inttypes.h>
#include <string.h>

#include "producer/output/report_chart.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/base/version.h"
#include "shared/settings/output_table.h"

EMBED_TEXT(page_style, "producer/output/report_page.css");

struct field {
    const char *title; /* NULL ends a list of fields. */
    const char *pointer;
    const char *style;
};

#define COUNTS                                                                                     \
    { "Runs", "/runs", "number" }, { "Succeeded", "/succeeded", "number" },                        \
        { "Failed", "/failed", "number" }, { "Timed out", "/timed_out", "number" },                \
        { "Rejected", "/rejected", "number" }, { "Cancelled", "/cancelled", "number" },            \
    {                                                                                              \
        "Ambiguous", "/ambiguous", "number"                                                        \
    }

static const struct field unit_fields[] = { { "Unit", "/unit", "" }, COUNTS, { 0 } };
static const struct field reason_fields[] = { { "Reason", "/reason", "" }, COUNTS, { 0 } };
static const struct field ambiguous_fields[] = {
    { "Time", "/time", "brief" },
    { "Run", "/run_id", "" },
    { "Tenant", "/tenant", "" },
    { "Unit", "/unit", "" },
    { "Operation key", "/operation_key", "code" },
    { "Resolved as", "/resolved/resolution", "" },
    { "By", "/resolved/operator", "" },
    { "Because", "/resolved/justification", "" },
    { 0 },
};
static const struct field finding_fields[] = {
    { "Severity", "/severity", "brief" },
    { "Finding", "/finding", "brief" },
    { "Chain", "/chain", "code" },
    { "Seq", "/seq", "number" },
    { "Place", "/place", "brief" },
    { "Meaning", "/message", "" },
    { 0 },
};

/* All that is not our own literal text goes through here. */
static void add_value(struct buffer *out, const struct json *value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    table_add_text(&text, value);
    for (size_t i = 0; i < text.size; i++) {
        if (strchr("<>&\"'", text.data[i]))
            buffer_printf(out, "&#%d;", text.data[i]);
        else
            buffer_add_char(out, text.data[i]);
    }
}

static void add_table(struct buffer *out, const struct field *fields, const struct json *rows,
                      int64_t omitted)
{
    if (!json_first(rows)) {
        buffer_add_text(out, "<p class=\"note\">None.</p>\n");
        return;
    }
    buffer_add_text(out, "<div class=\"wide\"><table>\n<thead><tr>");
    for (const struct field *field = fields; field->title; field++)
        buffer_printf(out, "<th class=\"%s\">%s</th>",
                      text_equal(field->style, "number") ? "number" : "", field->title);
    buffer_add_text(out, "</tr></thead>\n");
    JSON_FOR_EACH(row, rows) {
        buffer_add_text(out, "<tr>");
        for (const struct field *field = fields; field->title; field++) {
            const struct json *value = json_at(row, field->pointer);
            buffer_printf(out, "<td class=\"%s%s\">", field->style,
                          json_integer(value, 1) == 0 ? " zero" : "");
            add_value(out, value);
            buffer_add_text(out, "</td>");
        }
        buffer_add_text(out, "</tr>\n");
    }
    buffer_add_text(out, "</table></div>\n");
    if (omitted > 0)
        buffer_printf(out, "<p class=\"note\">%" PRId64 " more are not shown.</p>\n", omitted);
}

static void add_section(struct buffer *out, const char *heading, const struct json *summary,
                        const char *key, const struct field *fields)
{
    buffer_add_text(out, heading);
    add_table(out, fields, json_get(summary, key),
              json_integer(json_get(json_get(summary, "omitted"), key), 0));
}

static void add_term(struct buffer *out, const char *name, const struct json *value)
{
    AUTO_JSON struct json *term = json_new_string(name);
    buffer_add_text(out, "<dt>");
    add_value(out, term);
    buffer_add_text(out, "</dt><dd>");
    if (json_type(value) != JSON_ARRAY)
        add_value(out, value);
    JSON_FOR_EACH(item, value) {
        add_value(out, item);
        buffer_add_text(out, json_next(item) ? ", " : "");
    }
    buffer_add_text(out, "</dd>\n");
}

static void add_verdict(struct buffer *out, const struct json *summary)
{
    buffer_printf(out, "<p class=\"verdict%s\">",
                  json_is_true(json_at(summary, "/trail/verified")) ? " good" : "");
    add_value(out, json_get(summary, "verdict"));
    buffer_add_text(out, "</p>\n");
    if (json_is_true(json_get(summary, "has_expired")))
        buffer_add_text(
            out,
            "<p class=\"verdict\">Part of the range has expired, so runs may be missing.</p>\n");

    buffer_add_text(out, "<dl>\n");
    JSON_FOR_EACH(each, json_get(summary, "scope"))
        add_term(out, json_key(each), each);
    if (json_first(json_get(summary, "keys")))
        add_term(out, "keys", json_get(summary, "keys"));
    add_term(out, "made at", json_get(summary, "made_at"));
    buffer_add_text(
        out, "</dl>\n<p class=\"note\">The verdict is of the whole trail. Below, only sealed "
             "records count, and each request once, with its last verdict.</p>\n");
}

static void add_runs(struct buffer *out, const struct json *summary)
{
    static const struct field totals[] = { COUNTS };
    buffer_add_text(out, "<h2>Runs over time</h2>\n<div class=\"totals\">\n");
    for (size_t i = 0; i < ARRAY_LENGTH(totals); i++) {
        buffer_printf(out, "<div class=\"%s\">%s%s<b>", totals[i].pointer + 1,
                      i > 0 ? "<i></i>" : "", totals[i].title);
        add_value(out, json_at(json_get(summary, "statuses"), totals[i].pointer));
        buffer_add_text(out, "</b></div>\n");
    }
    buffer_add_text(out, "</div>\n<div class=\"wide\">\n");
    if (json_at(summary, "/timeline/steps/0"))
        chart_write(out, json_get(summary, "timeline"));
    buffer_add_text(out, "</div>\n");
}

static void add_findings(struct buffer *out, const struct json *trail)
{
    const struct json *findings = json_get(trail, "findings");
    buffer_add_text(
        out,
        "<h2>Findings</h2>\n<p class=\"note\">A fault is evidence of change. What is unproven may "
        "also come from retention, a crash, or a worker that still runs.</p>\n");
    add_table(out, finding_fields, findings,
              json_integer(json_get(trail, "faults"), 0) +
                  json_integer(json_get(trail, "unproven"), 0) - (int64_t)json_count(findings));
}

struct buffer page_write(const struct json *summary)
{
    struct buffer page = { 0 };
    buffer_printf(&page,
                  "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                  "<title>Runfleet audit report</title>\n<style>\n%s</style>\n"
                  "<h1>Runfleet audit report</h1>\n",
                  page_style);
    add_verdict(&page, summary);
    add_runs(&page, summary);
    add_section(&page, "<h2>By unit</h2>\n", summary, "units", unit_fields);
    add_section(&page, "<h2>By reason</h2>\n", summary, "reasons", reason_fields);
    add_section(
        &page,
        "<h2>Ambiguous runs</h2>\n<p class=\"note\">These started, and nobody saw them end, "
        "so their effects may or may not have happened.</p>\n",
        summary, "ambiguous", ambiguous_fields);
    add_findings(&page, json_get(summary, "trail"));

    buffer_add_text(&page, "<h2>Records by event</h2>\n<dl>\n");
    JSON_FOR_EACH(each, json_get(summary, "events"))
        add_term(&page, json_key(each), each);
    buffer_add_text(&page, "</dl>\n<p class=\"note\">Made by Runfleet " RUNFLEET_VERSION
                           ". This page is not "
                           "signed; the trail is the evidence.</p>\n</html>\n");
    return page;
}
