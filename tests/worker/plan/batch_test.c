#include "worker/plan/batch.h"

#include "shared/base/text.h"
#include "shared/record/result.h"
#include "tests/support/test.h"

#define SIZE 3

static struct manifest manifest = { .output_mode = OUTPUT_TAGGED_STDOUT_JSON };
static const struct unit unit = { .manifest = &manifest };

/* Owns `whole`. Gives the results as an array. */
static struct json *split(struct json *whole, bool *ret_is_sound)
{
    const struct plan plan = { .batch = { .size = SIZE, .id = { "b" } } };
    struct json *results[SIZE], *list = json_new_array();
    *ret_is_sound = batch_split(&plan, &unit, whole, results);
    json_free(whole);
    for (size_t i = 0; i < SIZE; i++)
        json_append(list, results[i]);
    return list;
}

static struct json *verdict_with(const char *answer)
{
    struct json *whole = result_new();
    json_put(whole, "output", test_json(answer));
    return whole;
}

TEST(a_unit_reads_its_inputs_and_their_runs_in_one_order)
{
    AUTO_JSON struct json *inputs = test_json("[{`n`:9007199254740993},{}]");
    struct request request = { .input = json_first(inputs) };
    struct batch_entry first = { .attempt = 1 }, second = { .attempt = 2 };
    struct plan_spec spec = { &request, .run_id = "a\"", .operation_key = "k" };
    struct error err;
    ASSERT_OK(batch_entry_write(&spec, &first, &err));
    request = (struct request){ .input = json_next(request.input), .context = { "00-1" } };
    spec.run_id = "b";
    ASSERT_OK(batch_entry_write(&spec, &second, &err));

    DONE(plan_done) struct plan plan;
    plan_init(&plan, &(struct limits){ 0 }, "");
    const struct step *step = plan_add_command(&plan, "/", "python3");
    batch_fill(&plan, (struct token){ "b" }, (const struct batch_entry *[]){ &first, &second }, 2);
    ck_assert_str_eq(buffer_text(&step->input),
                     "{\"inputs\": [{\"n\": 9007199254740993}, {}], \"runs\": ["
                     "{\"run_id\": \"a\\\"\", \"operation_key\": \"k\", \"attempt\": 1}, "
                     "{\"run_id\": \"b\", \"operation_key\": \"k\", \"traceparent\": \"00-1\", "
                     "\"attempt\": 2}]}");
    batch_entry_done(&first);
    batch_entry_done(&second);
}

/* The first and the last request succeed, and `message` is that of the second. */
static const struct {
    const char *answer, *reason, *message;
} answers[] = {
    { "{`outputs`:[{`n`:0},{},{`n`:2}]}", NULL, NULL },
    { "{`outputs`:[{`n`:0},{},{`n`:2}],`errors`:null}", NULL, NULL },
    { "{`outputs`:[{`n`:0},{},{`n`:2}],`errors`:[]}", NULL, NULL },
    { "{`outputs`:[{`n`:0},{},{`n`:2}],`errors`:[``,``,``]}", NULL, NULL },
    { "{`outputs`:[{`n`:0},null,{`n`:2}],`errors`:{`1`:`why`}}", "nonzero_exit", "error: why" },
    { "{`outputs`:[{`n`:0},{},{`n`:2}],`errors`:[null,`why`,null]}", "nonzero_exit", "error: why" },
    { "{`outputs`:[{`n`:0},{},{`n`:2}],`errors`:{`1`:{`a`:1}}}", "nonzero_exit", "{\"a\":1}" },
    { "{`outputs`:[{`n`:0},null,{`n`:2}]}", "output_invalid", "must be a JSON object" },
};

TEST_ROWS(each_request_gets_its_own_output_or_error, answers)
{
    bool is_sound;
    AUTO_JSON struct json *results = split(verdict_with(row->answer), &is_sound);
    ck_assert(is_sound);
    ck_assert_int_eq(json_integer(json_at(results, "/0/output/n"), -1), 0);
    ck_assert_int_eq(json_integer(json_at(results, "/2/output/n"), -1), 2);
    ck_assert_int_eq(json_integer(json_at(results, "/2/batch/index"), -1), 2);
    ck_assert_int_eq(json_integer(json_at(results, "/2/batch/size"), -1), SIZE);
    ck_assert_pstr_eq(json_string(json_at(results, "/1/reason")), row->reason);
    ck_assert_int_eq(json_is_set(json_at(results, "/1/output")), !row->reason);
    if (row->message)
        ck_assert_ptr_nonnull(strstr(json_string(json_at(results, "/1/message")), row->message));
}

static const struct {
    const char *answer, *message;
} misfits[] = {
    { "{}", "must answer {\"outputs\"" },
    { "{`outputs`:{`0`:{}}}", "must answer {\"outputs\"" },
    { "{`outputs`:[{},{}]}", "2 outputs for 3 inputs" },
    { "{`outputs`:[{},{},{},{}]}", "4 outputs for 3 inputs" },
    { "{`outputs`:[{},{},{}],`errors`:[`why`]}", "1 items for 3 inputs" },
    { "{`outputs`:[{},{},{}],`errors`:{`3`:`why`}}", "from 0 to 2" },
    { "{`outputs`:[{},{},{}],`errors`:{`-1`:`why`}}", "from 0 to 2" },
    { "{`outputs`:[{},{},{}],`errors`:{`r1`:`why`}}", "the key \"r1\"" },
    { "{`outputs`:[{},{},{}],`errors`:`why`}", "not a string" },
};

TEST_ROWS(an_answer_that_does_not_fit_fails_the_whole_batch, misfits)
{
    bool is_sound;
    AUTO_JSON struct json *results = split(verdict_with(row->answer), &is_sound);
    ck_assert(!is_sound);
    JSON_FOR_EACH(result, results) {
        ck_assert_str_eq(json_get_string(result, "reason"), "output_invalid");
        ck_assert_ptr_nonnull(strstr(json_get_string(result, "message"), row->message));
        ck_assert(!json_is_set(json_get(result, "output")));
    }
}

static const struct {
    enum error_code code;
    bool blames_size;
} failures[] = {
    { ERR_OUTPUT_TOO_LARGE, true },
    { ERR_TIMEOUT, true },
    { ERR_OUT_OF_MEMORY, true },
    { ERR_NONZERO_EXIT, false },
};

TEST_ROWS(a_limit_that_the_whole_batch_has_met_names_its_size, failures)
{
    struct json *whole = result_new();
    result_set_verdict(whole, &(struct error){ .code = row->code, .message = "the cause" });
    AUTO_JSON struct json *results = split(whole, &(bool){ false });
    JSON_FOR_EACH(result, results) {
        const char *message = json_get_string(result, "message");
        assert_contains(message, "the cause");
        ck_assert_int_eq(strstr(message, "batch of 3 requests") != NULL, row->blames_size);
    }
}

static const struct {
    const char *answer;
    size_t repeated_bytes;
} streams[] = { { "{`outputs`:[{},{},{}]}", 0 }, { "{}", BATCH_STDERR_BYTES_MAX } };

TEST_ROWS(only_the_first_result_has_the_streams_and_the_usage_adds_up, streams)
{
    struct json *whole = verdict_with(row->answer);
    AUTO_FREE char *log = string_format("%5000s", "end");
    json_put_string(whole, "stdout", log);
    json_put_string(whole, "stderr", log);
    json_put(whole, "usage", test_json("{`wall_ms`:100,`cpu_ms`:2,`peak_memory_bytes`:7}"));
    AUTO_JSON struct json *results = split(whole, &(bool){ false });

    ck_assert_str_eq(json_string(json_at(results, "/0/stdout")), log);
    ck_assert_str_eq(json_string(json_at(results, "/0/stderr")), log);
    ck_assert_str_eq(json_string(json_at(results, "/1/stdout")), "");
    ck_assert_str_eq(json_string(json_at(results, "/1/stderr")), log + 5000 - row->repeated_bytes);
    ck_assert(json_is_true(json_at(results, "/1/stderr_truncated")));
    int64_t wall_ms = 0, cpu_ms = 0;
    JSON_FOR_EACH(result, results) {
        wall_ms += json_integer(json_at(result, "/usage/wall_ms"), 0);
        cpu_ms += json_integer(json_at(result, "/usage/cpu_ms"), 0);
        ck_assert_int_eq(json_integer(json_at(result, "/usage/peak_memory_bytes"), 0), 7);
    }
    ck_assert_int_eq(wall_ms, 100);
    ck_assert_int_eq(cpu_ms, 2);
}
