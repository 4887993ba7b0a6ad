#include "producer/top/screen.h"

#include <string.h>

#include "producer/top/snapshot.h"
#include "tests/support/test.h"

#define NOON_MS INT64_C(1896091200000) /* 2030-01-31T12:00Z */

static struct json *pulse_of(const char *name, int second)
{
    AUTO_FREE char *text = string_format(
        "{`worker`: `%s`, `started_at`: `2030-01-31T09:00:00Z`, `slots`: 8, `slots_free`: 3, "
        "`memory_mb`: 4096, `memory_free_mb`: 2560, `workers_wanted`: 0.75, `kept_sandboxes`: 2, "
        "`partitions`: 24, `lag`: 7, `oldest_waiting_ms`: 150000, `runs_per_second`: 1.2, "
        "`runs`: {`succeeded`: 90, `failed`: 2}, `failures`: [{`time`: `2030-01-31T11:59:%02dZ`, "
        "`run_id`: `of-%s`, `tenant`: `shop`, `kind`: `exec`, `status`: `failed`, "
        "`reason`: `timeout`}]}",
        name, second, name);
    return test_json(text);
}

/* Owns `pulses`. */
static struct json *snapshot_of(struct json *pulses)
{
    AUTO_JSON struct json *lags = test_json("[{`topic`: `t`, `partitions`: 48, `lag`: 20}]");
    struct json *snapshot = snapshot_new("fleet", NOON_MS, &(struct sample){ .rows = pulses },
                                         &(struct sample){ .rows = lags });
    json_free(pulses);
    return snapshot;
}

static const struct {
    int height, width;
    const char *part;
} windows[] = {
    { 24, 80, "fleet  12:00:00 UTC  (q quits)\nWorkers 2   Busy 10/16   Runs/s 2.4   Lag 20\n" },
    { 24, 80,
      "STATE\na        5/8  1.5/4.0     1.2  90       2     24    7      2m  3h  ready\n漢字     "
      "5/8" },
    { 24, 80, "WORKER\nof-漢字     10s  timeout  exec  failed  shop    漢字\nof-a " },
    { 24, 30, "\nWORKER  BUSY  RUNS/S  STATE\n" },
    { 24, 30, "\nFAILED RUN  AGO  REASON   UNIT\n" },
    { 24, 80, "Lag 20\nMemory 3.0/8.0 GiB   Workers wanted 1.5   Kept sandboxes 4\n" },
    { 6, 80, "STATE\nand 2 more" },
};

TEST_ROWS(a_window_shows_what_matters_most, windows)
{
    struct json *pulses = json_new_array();
    json_append(pulses, pulse_of("漢字", 50));
    json_append(pulses, pulse_of("a", 40));
    AUTO_JSON struct json *snapshot = snapshot_of(pulses);
    AUTO_STRINGS struct strings lines = screen_lines(snapshot, row->height, row->width);
    AUTO_FREE char *text = strings_join(&lines, "\n");
    assert_contains(text, row->part);
}

TEST(nothing_overflows_or_steers_a_window_of_any_size)
{
    struct json *pulses =
        test_json("[{}, {`slots`: 1e999, `runs_per_second`: 1e999, `runs`: 1, "
                  "`queues`: [1, {`topic`: `\\u001b`, `paused`: true, `waits`: [1]}, "
                  "{`topic`: `t`, `waits`: {`\\n`: -1}}], "
                  "`failures`: [1, {`time`: 2}]}]");
    for (int i = 0; i < 60; i++)
        json_append(pulses, pulse_of("\\u001b[2J\\u009b\\r\\n\\u0000-and-a-very-long-name", i));
    AUTO_JSON struct json *snapshot = snapshot_of(pulses);
    ck_assert_uint_eq(json_count(json_get(snapshot, "failures")), SNAPSHOT_FAILURES_MAX);
    for (int width = 1; width < 130; width += 3) {
        int height = 1 + width * 7 % 40;
        AUTO_STRINGS struct strings lines = screen_lines(snapshot, height, width);
        ck_assert(lines.count > 0 && lines.count <= (size_t)height);
        for (size_t i = 0; i < lines.count; i++) {
            size_t size = 0;
            while (lines.items[i][size] >= ' ' && lines.items[i][size] <= '~')
                size++;
            ck_assert(size == strlen(lines.items[i]) && size <= (size_t)width);
        }
    }
}

TEST(a_held_topic_shows_once_with_its_oldest_hold)
{
    AUTO_JSON struct json *snapshot = snapshot_of(
        test_json("[{`holds`: [{`topic`: `orders`, `message`: `new`, `held_ms`: 1000}, 7]},"
                  " {`holds`: [{`topic`: `orders`, `message`: `no unit`, `held_ms`: 180000}]}]"));
    AUTO_STRINGS struct strings lines = screen_lines(snapshot, 24, 80);
    ck_assert_uint_eq(json_count(json_get(snapshot, "holds")), 1);
    ck_assert(strings_contain(&lines, "HELD orders for 3m: no unit"));
}

TEST(the_waits_of_a_topic_are_added_up_and_the_largest_comes_first)
{
    AUTO_JSON struct json *snapshot = snapshot_of(test_json(
        "[{`queues`: [{`topic`: `orders`, `waits`: {`slot`: 4, `key`: 3}, `startable`: 4}]},"
        " {`queues`: [{`topic`: `orders`, `waits`: {`key`: 9, `time`: 1}, `unread`: 70},"
        "             {`topic`: `mail`, `paused`: true, `waits`: {`pause`: 2}}]}]"));
    AUTO_STRINGS struct strings lines = screen_lines(snapshot, 24, 80);
    ck_assert(strings_contain(&lines, "PAUSED mail"));
    ck_assert(strings_contain(&lines, "mail            0       0  pause 2"));
    ck_assert(strings_contain(&lines, "orders          4      70  key 12, slot 4, time 1"));
}
