#include "worker/monitor/report.h"

#include "shared/base/text.h"
#include "tests/support/test.h"

#define LABELS "topic=\"t\",unit=\"u\""

static void finish(struct meter *meter, const char *text)
{
    AUTO_JSON struct json *event = test_json(text);
    meter_add_result(meter, meter_of_unit(meter, "t", "u"), event);
}

static const struct {
    double seconds;
    const char *lines;
} durations[] = {
    { -5, "duration_seconds_bucket{" LABELS ",le=\"0.001\"} 1\n" },
    { -5, "duration_seconds_sum{" LABELS "} 0.000000\n" },
    { 1, ",le=\"0.5\"} 0\nrunfleet_run_duration_seconds_bucket{" LABELS ",le=\"1\"} 1\n" },
    { 3601, ",le=\"3600\"} 0\nrunfleet_run_duration_seconds_bucket{" LABELS ",le=\"+Inf\"} 1\n" },
};

TEST_ROWS(a_bucket_holds_all_up_to_its_bound, durations)
{
    DONE(meter_done) struct meter meter = { 0 };
    meter_add_attempt(&meter, meter_of_unit(&meter, "t", "u"), row->seconds);
    AUTO_BUFFER struct buffer text = report_metrics(&meter, &(struct worker_state){ 0 });
    assert_contains(buffer_text(&text), row->lines);
}

TEST(a_tenant_cannot_break_out_of_its_label)
{
    DONE(meter_done) struct meter meter = { 0 };
    finish(&meter, "{`tenant`: `a\\`\\\\\\n`, `status`: `ambiguous`, `reason`: `worker_lost`}");
    AUTO_BUFFER struct buffer text = report_metrics(&meter, &(struct worker_state){ 0 });
    assert_contains(buffer_text(&text), ",tenant=\"a\\\"\\\\\\n\",status=\"ambiguous\"");
    assert_contains(buffer_text(&text), "\nrunfleet_ambiguous_receipts_total 1\n");
}

TEST(units_past_the_limit_share_one_name)
{
    DONE(meter_done) struct meter meter = { 0 };
    for (int i = 0; i < METER_UNITS_MAX + 3; i++)
        meter_add_attempt(&meter, meter_of_unit(&meter, "t", text_of_integer(i).text), 1);
    meter_add_attempt(&meter, meter_of_unit(&meter, "t", "0"), 1);
    meter_add_attempt(&meter, meter_of_unit(&meter, "t", ""), 1);
    AUTO_BUFFER struct buffer text = report_metrics(&meter, &(struct worker_state){ 0 });
    assert_contains(buffer_text(&text), "duration_seconds_count{topic=\"t\",unit=\"(other)\"} 3\n");
    assert_contains(buffer_text(&text), "duration_seconds_count{topic=\"t\",unit=\"0\"} 2\n");
    assert_contains(buffer_text(&text), "duration_seconds_count{topic=\"t\",unit=\"\"} 1\n");
    ck_assert_uint_eq(meter_of_topic(&meter, "t")->units.count, METER_UNITS_MAX + 2);
}

TEST(a_pulse_has_the_last_failures_and_no_dry_run)
{
    DONE(meter_done) struct meter meter = { 0 };
    for (int i = 0; i < 25; i++) {
        AUTO_FREE char *text = string_format(
            "{`run_id`: `%d`, `tenant`: `t%d`, `status`: `failed`, `reason`: `timeout`}", i, i % 2);
        finish(&meter, text);
    }
    finish(&meter, "{`tenant`: `t`, `status`: `rejected`, `reason`: `dry_run`}");
    finish(&meter, "{`tenant`: `t`, `status`: `succeeded`, `reason`: null}");
    AUTO_JSON struct json *pulse = report_pulse(&meter, &(struct worker_state){ 0 });
    assert_json(json_get(pulse, "runs"), "{`failed`:25,`rejected`:1,`succeeded`:1}");
    ck_assert_uint_eq(json_count(json_get(pulse, "failures")), METER_FAILURES_KEPT);
    ck_assert_str_eq(json_string(json_at(pulse, "/failures/0/run_id")), "24");
    ck_assert_str_eq(json_string(json_at(pulse, "/failures/9/run_id")), "15");
}
