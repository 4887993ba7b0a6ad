#include "producer/client/runs/elements.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/record/deferred.h"
#include "shared/record/parent.h"
#include "shared/record/presence.h"
#include "shared/record/result.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"

static const struct kafka_header named = { HEADER_RUN_ID, { "o", 1 } };
static const struct kafka_record order = {
    "orders", 0, 7, .value = { "{\"items\":[{},{},{}]}", 20 }, .headers = &named, .header_count = 1,
};

struct search {
    struct json *policy;
    struct binding *binding;
    struct evidence evidence;
    struct elements elements;
};

static void search_done(struct search *search)
{
    elements_done(&search->elements);
    evidence_done(&search->evidence);
    free(search->binding);
    json_free(search->policy);
}

static struct json *describe_step(char what)
{
    if (what == 'd')
        return test_json("{`event`:`delayed`,`not_before`:`2030-01-01T00:00:00Z`}");
    if (what == 'b')
        return test_json("{`event`:`started`}");
    if (what == 'l')
        return test_json("{`state`:`running`,`received_at`:`2020-01-01T00:00:00Z`}");
    const char *const *status = result_status_names;
    while (**status != what)
        status++;
    struct json *verdict = test_json("{`event`:`finished`}");
    json_put_string(verdict, "status", *status);
    return verdict;
}

static void take_step(struct search *search, char what, char which, int64_t time_ms)
{
    const struct parent parent = parent_of("o", which - '0', 3);
    AUTO_FREE char *run_id =
        parent_is_set(&parent) ? string_format("o:%c", which) : string_copy("o");
    if (what == 'q') {
        AUTO_FREE struct kafka_record *whole = deferred_copy(&order, "deferred", run_id, "rerun:");
        AUTO_FREE struct kafka_record *copy = parent_mark(whole, &parent);
        copy->timestamp_ms = time_ms;
        evidence_take_copy(copy, &search->evidence);
        elements_take_copy(&search->elements, copy);
        return;
    }
    AUTO_JSON struct json *step = describe_step(what);
    json_put_string(step, "run_id", run_id);
    parent_describe(&parent, step);
    AUTO_FREE char *text = json_print(step, JSON_COMPACT);
    if (what == 'l') {
        AUTO_FREE char *list =
            string_format("{\"schema\":\"" PRESENCE_SCHEMA "\",\"runs\":[%s]}", text);
        evidence_take_live(&search->evidence, slice_of(list));
        elements_take_live(&search->elements, slice_of(list));
        return;
    }
    const struct kafka_record event = { "audit", .timestamp_ms = time_ms, .value = slice_of(text) };
    evidence_take_audit(&event, &search->evidence);
    elements_take_audit(&search->elements, &event);
}

/* A story has two letters for each step. The first is the initial of a status, or "b" for begun,
 * "d" for delayed, "l" for listed as running, or "q" for a queued copy. The second is the digit of
 * an element, or "w" for the whole record. It is read from its end, as topics are. */
static struct json *ask(struct search *search, const char *run_id, const char *story)
{
    struct error err;
    search->policy = test_json("{`unit`:`mail`,`for_each`:`/items`,`start`:`earliest`}");
    ASSERT_OK(binding_read(search->policy, &search->binding, &err));
    search->evidence = evidence_new(run_id, NULL);
    search->evidence.binding = search->binding;
    evidence_expect_element(&search->evidence);
    search->elements.whole = &search->evidence;

    for (size_t at = strlen(story); at > 0; at -= 2)
        take_step(search, story[at - 2], story[at - 1], (int64_t)at);
    evidence_take_request(&order, &search->evidence);
    elements_take_request(&search->elements, &order);
    struct json *answer = evidence_conclude(&search->evidence, 0);
    elements_conclude(&search->elements, 0, answer);
    ck_assert_str_eq(json_get_string(answer, "run_id"), run_id);
    return answer;
}

static const char *word_for(const struct json *answer)
{
    return json_get_string(answer, json_get_string(answer, "status") ? "status" : "state");
}

static const struct {
    const char *story, *word, *by_status;
} records[] = {
    { "", "queued", "{`queued`:3}" },
    { "dw", "waiting", "{`waiting`:3}" },
    { "s0l1", "running", "{`succeeded`:1,`running`:1,`queued`:1}" },
    { "f0b1s2", "queued", "{`failed`:1,`queued`:1,`succeeded`:1}" },
    { "s1s1s1", "queued", "{`queued`:2,`succeeded`:1}" },
    { "s0s1s2", "succeeded", "{`succeeded`:3}" },
    { "s0f1c2", "failed", "{`succeeded`:1,`failed`:1,`cancelled`:1}" },
    { "a0f1s2", "ambiguous", "{`ambiguous`:1,`failed`:1,`succeeded`:1}" },
    { "s0f1s2q1", "queued", "{`succeeded`:2,`queued`:1}" },
    { "s0f1s2q1s1", "succeeded", "{`succeeded`:3}" },
    { "s0cw", "cancelled", "{`succeeded`:1,`cancelled`:2}" },
    { "s0b1cw", "cancelled", "{`succeeded`:1,`cancelled`:2}" },
    { "rws0", "queued", "{`succeeded`:1,`queued`:2}" },
    { "rwqws0s1s2", "succeeded", "{`succeeded`:3}" },
    { "s0f1s2qw", "queued", "{`queued`:3}" },
};

TEST_ROWS(a_record_is_as_far_as_its_elements_are, records)
{
    DONE(search_done) struct search search = { 0 };
    AUTO_JSON struct json *answer = ask(&search, "o", row->story);
    ck_assert_str_eq(word_for(answer), row->word);
    assert_json(json_at(answer, "/elements/by_status"), row->by_status);
}

TEST(the_elements_that_have_not_succeeded_are_named)
{
    DONE(search_done) struct search search = { 0 };
    AUTO_JSON struct json *answer = ask(&search, "o", "s0f2");
    assert_json(json_at(answer, "/elements/unfinished"),
                "[{`run_id`:`o:1`,`index`:1,`state`:`queued`,`status`:null,`reason`:null,`waits_"
                "for`:null}]");
    ck_assert_str_eq(json_string(json_at(answer, "/elements/unsuccessful/0/run_id")), "o:2");
}

static const struct {
    const char *story;
    int64_t since_ms;
} horizons[] = {
    { "s0s1s2", 2 },
    { "f0s1s2s0", 4 },
    { "s0s2", INT64_MIN },
    { "b0s1s2", INT64_MIN },
};

TEST_ROWS(the_search_goes_on_until_each_element_is_accounted_for, horizons)
{
    DONE(search_done) struct search search = { 0 };
    json_free(ask(&search, "o", row->story));
    ck_assert_int_eq(elements_seen_since(&search.elements), row->since_ms);
}

static const struct {
    const char *run_id, *story, *word;
} singles[] = {
    { "o:1", "", "queued" },      { "o:1", "s0s2", "queued" },    { "o:1", "dw", "waiting" },
    { "o:1", "dwl1", "running" }, { "o:1", "s0f1", "failed" },    { "o:1", "f1q1", "queued" },
    { "o:1", "cw", "cancelled" }, { "o:1", "s1cw", "succeeded" }, { "o:3", "", "unknown" },
    { "o:3", "dw", "unknown" },   { "o:01", "", "unknown" },      { "p:1", "", "unknown" },
};

TEST_ROWS(an_element_is_where_its_record_is_until_it_has_begun, singles)
{
    DONE(search_done) struct search search = { 0 };
    AUTO_JSON struct json *answer = ask(&search, row->run_id, row->story);
    ck_assert_str_eq(word_for(answer), row->word);
    ck_assert(!json_is_set(json_get(answer, "elements")));
}
