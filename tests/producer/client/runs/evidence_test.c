#include "producer/client/runs/evidence.h"

#include "shared/record/waits.h"
#include "tests/support/test.h"

static void take_list(struct evidence *evidence, const char *worker, int second, const char *name)
{
    AUTO_FREE char *text = string_format(
        "{`schema`: `" WAITS_SCHEMA "`, `worker`: `%s`, `time`: `2030-01-31T12:00:%02dZ`, "
        "`names`: [`%s`], `holds`: {`t`: `no unit`, `the disk`: `full`}, "
        "`partitions`: [{`topic`: `t`, `partition`: 0, `first`: 5, `spans`: `a9`}]}",
        worker, second, name);
    AUTO_JSON struct json *list = test_json(text);
    AUTO_FREE char *printed = json_print(list, JSON_COMPACT);
    AUTO_JSON struct json *so_far = evidence_conclude(evidence, 0);
    evidence_take_waits(evidence, json_get(so_far, "source"), slice_of(printed));
}

static const struct {
    const char *name, *answer;
} waits[] = {
    { "key", "{`state`:`waiting`,`waits_for`:`key`,`message`:null,`retry_at`:null}" },
    { "operator",
      "{`state`:`waiting`,`waits_for`:`operator`,`message`:`no unit`,`retry_at`:null}" },
    { "disk", "{`state`:`waiting`,`waits_for`:`disk`,`message`:`full`,`retry_at`:null}" },
    { "retry", "{`state`:`retrying`,`waits_for`:null,`message`:null,`retry_at`:`soon`}" },
};

TEST_ROWS(a_run_is_found_by_its_audited_place_in_the_latest_list, waits)
{
    DONE(evidence_done) struct evidence evidence = evidence_new("r", NULL);
    evidence.event.record = test_json("{`event`: `retrying`, `retry_at`: `soon`, `source`: "
                                      "{`topic`: `t`, `partition`: 0, `offset`: 7}}");
    take_list(&evidence, "former", 1, "slot");
    take_list(&evidence, "owner", 3, row->name);
    take_list(&evidence, "former", 2, "slot");
    AUTO_JSON struct json *answer = evidence_conclude(&evidence, 0);
    ck_assert_str_eq(json_get_string(answer, "worker"), "owner");
    AUTO_JSON struct json *part = json_put_copies(json_new_object(), answer, "state", "waits_for",
                                                  "message", "retry_at", NULL);
    assert_json(part, row->answer);
}
