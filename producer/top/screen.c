#include "producer/top/screen.h"

#include <stdlib.h>
#include <string.h>

#include "producer/top/grid.h"
#include "shared/base/clock.h"

/* A blank line and a heading. */
#define SECTION_LINES 2
#define FAILURE_LINES_LEAST 3
#define TOPIC_LINES_MAX 5
#define HOLDS_SHOWN 3

static const struct grid_column topic_columns[] = {
    { "TOPIC", "topic", .may_shrink = true },
    { "PARTITIONS", "partitions", 1, .is_number = true },
    { "LAG", "lag", .is_number = true },
    { 0 },
};

static const struct grid_column queue_columns[] = {
    { "QUEUE", "topic", .may_shrink = true },
    { "STARTABLE", "startable", 1, .is_number = true },
    { "UNREAD", "unread", 2, .is_number = true },
    { "WAITS FOR", "counts", .may_shrink = true },
    { 0 },
};

static const struct grid_column worker_columns[] = {
    { "WORKER", "worker", .may_shrink = true },      { "BUSY", "busy", .is_number = true },
    { "GIB", "memory", 9, .is_number = true },       { "RUNS/S", "rate", 1, .is_number = true },
    { "OK", "succeeded", 5, .is_number = true },     { "NOT OK", "others", 4, .is_number = true },
    { "PARTS", "partitions", 7, .is_number = true }, { "LAG", "lag", 3, .is_number = true },
    { "OLDEST", "oldest", 6, .is_number = true },    { "UP", "up", 8, .is_number = true },
    { "STATE", "state", 2, .may_shrink = true },     { 0 },
};

static const struct grid_column failure_columns[] = {
    { "FAILED RUN", "run_id", .may_shrink = true }, { "AGO", "ago", 1, .is_number = true },
    { "REASON", "reason", .may_shrink = true },     { "UNIT", "what", 2, .may_shrink = true },
    { "STATUS", "status", .dispensable = 3 },       { "TENANT", "tenant", 4, .may_shrink = true },
    { "WORKER", "worker", 5, .may_shrink = true },  { 0 },
};

static void put_text(struct json *row, const char *key, char *text)
{
    json_put_string(row, key, text);
    free(text);
}

static char *span_of(int64_t ms)
{
    long long seconds = ms > 0 ? ms / MS_PER_SECOND : 0;
    if (ms >= 2 * MS_PER_DAY)
        return string_format("%lldd", (long long)(ms / MS_PER_DAY));
    if (ms >= 2 * MS_PER_HOUR)
        return string_format("%lldh", (long long)(ms / MS_PER_HOUR));
    return seconds >= 120 ? string_format("%lldm", seconds / 60) : string_format("%llds", seconds);
}

static char *time_since(const struct json *snapshot, const char *time)
{
    int64_t now_ms, then_ms;
    return time && clock_parse(time, &then_ms, NULL) &&
                   clock_parse(json_get_string(snapshot, "time"), &now_ms, NULL)
               ? span_of(now_ms - then_ms)
               : NULL;
}

static double number_at(const struct json *row, const char *key)
{
    return json_double(json_get(row, key), 0);
}

static char *busy_of(const struct json *row)
{
    double slots = number_at(row, "slots");
    return string_format("%.0f/%.0f", slots - number_at(row, "slots_free"), slots);
}

/* In GiB, as granted to runs and as budgeted. NULL for workers of a release without a budget. */
static char *memory_of(const struct json *row)
{
    double budget = number_at(row, "memory_mb") / 1024;
    double granted = budget - number_at(row, "memory_free_mb") / 1024;
    return budget > 0 ? string_format("%.1f/%.1f", granted, budget) : NULL;
}

/* The largest count comes first, as a narrow window cuts the cell. Empties the row's "waits". */
static void add_queue_cells(struct json *row)
{
    AUTO_BUFFER struct buffer counts = { 0 };
    struct json *waits = json_get(row, "waits");
    for (const struct json *most; (most = json_first(waits));) {
        JSON_FOR_EACH(count, waits)
            most = json_double(count, 0) > json_double(most, 0) ? count : most;
        buffer_printf(&counts, "%s%s %.0f", counts.size ? ", " : "", json_key(most),
                      json_double(most, 0));
        json_free(json_remove(waits, json_key(most)));
    }
    json_put_string(row, "counts", buffer_text(&counts));
}

static void add_worker_cells(const struct json *snapshot, struct json *row)
{
    const struct json *runs = json_get(row, "runs");
    double all = 0;
    JSON_FOR_EACH(count, runs)
        all += json_double(count, 0);
    const char *trouble = json_get_string(row, "trouble");
    int64_t oldest_ms = json_integer(json_get(row, "oldest_waiting_ms"), 0);
    put_text(row, "busy", busy_of(row));
    put_text(row, "memory", memory_of(row));
    put_text(row, "rate", string_format("%.1f", number_at(row, "runs_per_second")));
    put_text(row, "succeeded", string_format("%.0f", number_at(runs, "succeeded")));
    put_text(row, "others", string_format("%.0f", all - number_at(runs, "succeeded")));
    put_text(row, "oldest", oldest_ms > 0 ? span_of(oldest_ms) : NULL);
    put_text(row, "up", time_since(snapshot, json_get_string(row, "started_at")));
    json_put_string(row, "state", trouble ? trouble : "ready");
}

static void add_failure_cells(const struct json *snapshot, struct json *row)
{
    const struct json *unit = json_get(row, "unit_id");
    json_put(row, "what", json_copy(json_is_set(unit) ? unit : json_get(row, "kind")));
    put_text(row, "ago", time_since(snapshot, json_get_string(row, "time")));
}

static void add_holds(struct strings *lines, const struct json *holds, int width)
{
    size_t count = 0;
    JSON_FOR_EACH(hold, holds) {
        const char *message = json_get_string(hold, "message");
        bool is_too_many = ++count > HOLDS_SHOWN;
        AUTO_FREE char *span = span_of(json_integer(json_get(hold, "held_ms"), 0));
        AUTO_FREE char *text =
            is_too_many
                ? string_format("and %zu more topics are held", json_count(holds) - HOLDS_SHOWN)
                : string_format("HELD %s for %s: %s", json_get_string(hold, "topic"), span,
                                message ? message : "");
        grid_add_wrapped(lines, text, width);
        if (is_too_many)
            return;
    }
}

static void add_pauses(struct strings *lines, const struct json *queues, int width)
{
    AUTO_BUFFER struct buffer text = { 0 };
    JSON_FOR_EACH(queue, queues)
        if (json_is_true(json_get(queue, "paused")))
            buffer_printf(&text, "%s%s", text.size ? ", " : "PAUSED ",
                          json_get_string(queue, "topic"));
    if (text.size > 0)
        grid_add_line(lines, buffer_text(&text), width);
}

static void add_summary(struct strings *lines, const struct json *snapshot, int width)
{
    AUTO_FREE char *title =
        string_format("%s  %.8s UTC  (q quits)", json_get_string(snapshot, "fleet"),
                      json_get_string(snapshot, "time") + strlen("2030-01-31T"));
    grid_add_line(lines, title, width);

    const struct json *workers = json_get(snapshot, "workers");
    const char *lag = json_number_text(json_get(snapshot, "lag"));
    AUTO_BUFFER struct buffer sums = { 0 };
    AUTO_FREE char *busy = busy_of(snapshot);
    if (json_is_set(workers))
        buffer_printf(&sums, "Workers %zu   Busy %s   Runs/s %.1f", json_count(workers), busy,
                      number_at(snapshot, "runs_per_second"));
    else
        buffer_add_text(&sums, "Workers ?");
    buffer_printf(&sums, "   Lag %s", lag ? lag : "?");
    grid_add_wrapped(lines, buffer_text(&sums), width);
    AUTO_FREE char *memory = memory_of(snapshot);
    if (memory) {
        AUTO_BUFFER struct buffer text = { 0 };
        buffer_printf(&text, "Memory %s GiB   Workers wanted %.1f", memory,
                      number_at(snapshot, "workers_wanted"));
        if (number_at(snapshot, "kept_sandboxes") > 0)
            buffer_printf(&text, "   Kept sandboxes %.0f", number_at(snapshot, "kept_sandboxes"));
        grid_add_wrapped(lines, buffer_text(&text), width);
    }
    JSON_FOR_EACH(problem, json_get(snapshot, "problems"))
        grid_add_wrapped(lines, json_string(problem), width);
    add_pauses(lines, json_get(snapshot, "queues"), width);
    add_holds(lines, json_get(snapshot, "holds"), width);
}

/* A section that has no room for a row before the line `end` is left out. */
static void add_section(struct strings *lines, const struct grid_column *columns,
                        const struct json *rows, int end, int width)
{
    int room = end - (int)lines->count - SECTION_LINES;
    if (!json_first(rows) || room < 1)
        return;
    strings_add(lines, "");
    grid_add(lines, columns, rows, room, width);
}

struct strings screen_lines(const struct json *snapshot, int height, int width)
{
    AUTO_JSON struct json *workers = json_copy(json_get(snapshot, "workers"));
    AUTO_JSON struct json *failures = json_copy(json_get(snapshot, "failures"));
    AUTO_JSON struct json *queues = json_copy(json_get(snapshot, "queues"));
    JSON_FOR_EACH(queue, queues)
        add_queue_cells(queue);
    JSON_FOR_EACH(worker, workers)
        add_worker_cells(snapshot, worker);
    JSON_FOR_EACH(failure, failures)
        add_failure_cells(snapshot, failure);

    struct strings lines = { 0 };
    add_summary(&lines, snapshot, width);
    /* Each of the two tables of topics is shown only if it leaves most of the window to the rest.
     */
    if (height > 3 * TOPIC_LINES_MAX)
        add_section(&lines, queue_columns, queues, (int)lines.count + SECTION_LINES + height / 4,
                    width);
    const struct json *topics = json_get(snapshot, "topics");
    if (json_count(topics) > 1 && height - (int)lines.count > 3 * TOPIC_LINES_MAX)
        add_section(&lines, topic_columns, topics,
                    (int)lines.count + SECTION_LINES + TOPIC_LINES_MAX, width);
    int kept = json_first(failures) ? SECTION_LINES + FAILURE_LINES_LEAST : 0;
    add_section(&lines, worker_columns, workers, height > 3 * kept ? height - kept : height, width);
    add_section(&lines, failure_columns, failures, height, width);
    while (lines.count > (size_t)height) {
        lines.count--;
        free(TAKE(lines.items[lines.count]));
    }
    return lines;
}
