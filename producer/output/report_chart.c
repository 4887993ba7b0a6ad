#include "producer/output/report_chart.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/record/result.h"

#define WIDTH 1000
#define HEIGHT 280
#define LEFT 56
#define RIGHT 40
#define TOP 24
#define BOTTOM 40
#define PLOT_HEIGHT (HEIGHT - TOP - BOTTOM)
#define BAR_WIDTH_MAX 80.0
#define LABEL_WIDTH 90
#define RULES_MAX 5
/* A single ambiguous run among thousands must still show. */
#define SLIVER 1.5

static int64_t number(const struct json *object, const char *key)
{
    return json_integer(json_get(object, key), 0);
}

/* 1, 2 or 5 times a power of ten. */
static int64_t choose_rule(int64_t tallest)
{
    int64_t rule = 1;
    for (int i = 0; rule * RULES_MAX < tallest; i++)
        rule = i % 3 == 1 ? rule * 5 / 2 : rule * 2;
    return rule;
}

static void write_unit(struct buffer *out, int64_t step_ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = { { MS_PER_DAY, "day" }, { MS_PER_HOUR, "hour" }, { 60000, "minute" }, { 1, "" } };
    size_t i = 0;
    while (step_ms < units[i].ms)
        i++;
    int64_t count = step_ms / (*units[i].name ? units[i].ms : MS_PER_SECOND);
    buffer_printf(out,
                  "<text x=\"0\" y=\"12\">Runs in each %" PRId64 "-%s step; times are UTC</text>\n",
                  count, *units[i].name ? units[i].name : "second");
}

static void write_bar(struct buffer *out, const struct json *step, double x, double width,
                      double scale)
{
    double y = TOP + PLOT_HEIGHT;
    for (const char *const *status = result_status_names; *status; status++) {
        int64_t count = number(step, *status);
        double height = (double)count * scale < SLIVER ? SLIVER : (double)count * scale;
        if (count == 0)
            continue;
        y -= height;
        buffer_printf(out,
                      "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
                      "<title>%.19s: %" PRId64 " %s</title></rect>\n",
                      *status, x + width * 0.08, y, width * 0.84, height,
                      json_get_string(step, "time"), count, *status);
    }
}

static void write_label(struct buffer *out, const char *time, int64_t step_ms, double x)
{
    const int baseline = TOP + PLOT_HEIGHT + 16;
    if (step_ms < MS_PER_DAY)
        buffer_printf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.*s</text>", x,
                      baseline, step_ms < 60000 ? 8 : 5, time + sizeof "YYYY-MM-DD");
    buffer_printf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.10s</text>\n", x,
                  step_ms < MS_PER_DAY ? baseline + 15 : baseline, time);
}

void chart_write(struct buffer *out, const struct json *timeline)
{
    const struct json *steps = json_get(timeline, "steps");
    int64_t tallest = 1;
    JSON_FOR_EACH(step, steps)
        tallest = number(step, "runs") > tallest ? number(step, "runs") : tallest;
    int64_t rule = choose_rule(tallest);
    int64_t top = (tallest + rule - 1) / rule * rule;
    double scale = PLOT_HEIGHT / (double)top;
    double width = (WIDTH - LEFT - RIGHT) / (double)json_count(steps);
    width = width < BAR_WIDTH_MAX ? width : BAR_WIDTH_MAX;

    buffer_printf(
        out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Runs over time, by status\">\n",
        WIDTH, HEIGHT);
    write_unit(out, number(timeline, "step_ms"));
    for (int64_t count = 0; count <= top; count += rule) {
        double y = TOP + PLOT_HEIGHT - (double)count * scale;
        buffer_printf(out,
                      "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>"
                      "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%" PRId64 "</text>\n",
                      LEFT, WIDTH, y, y, LEFT - 8, y + 4, count);
    }
    size_t index = 0, steps_per_label = (size_t)(LABEL_WIDTH / width) + 1;
    JSON_FOR_EACH(step, steps) {
        double x = LEFT + (double)index * width;
        write_bar(out, step, x, width, scale);
        if (index++ % steps_per_label == 0)
            write_label(out, json_get_string(step, "time"), number(timeline, "step_ms"),
                        x + width / 2);
    }
    buffer_add_text(out, "</svg>\n");
}
