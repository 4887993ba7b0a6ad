#include "worker/doctor/findings.h"

#include "tests/support/test.h"

static const struct {
    const char *text, *message, *remedy;
} texts[] = {
    { "it is shut; open it", "it is shut", "open it" },
    { "cannot reach a.b: refused. Check it", "cannot reach a.b: refused", "check it" },
    { "one. Two; three", "one. Two", "three" },
    { "it has none; add `unit: ID`", "it has none", "add `unit: ID`" },
    { "cannot read a. b: no such file", "cannot read a. b: no such file", "fallback" },
    { "it ends; ", "it ends; ", "fallback" },
};

TEST_ROWS(a_remedy_is_parted_from_its_cause, texts)
{
    DONE(findings_done) struct findings findings = { .check = "keys" };
    findings_add_text(&findings, GRADE_FAILED, row->text, "fallback");
    ck_assert_str_eq(json_string(json_at(findings.rows, "/0/message")), row->message);
    ck_assert_str_eq(json_string(json_at(findings.rows, "/0/remedy")), row->remedy);
}

TEST(the_worst_finding_decides_the_exit_status)
{
    DONE(findings_done) struct findings findings = { .check = "redis" };
    findings_add(&findings, GRADE_WARNING, "odd; look");
    findings_add(&findings, GRADE_SKIPPED, "absent; give it");
    ck_assert_int_eq(findings_exit_status(&findings), EXIT_OK);
    findings_fail(&findings, &(struct error){ ERR_USAGE, .message = "wrong" }, "mend it");
    ck_assert_int_eq(findings_exit_status(&findings), EXIT_FAILED);
    findings_fail(&findings, &(struct error){ ERR_UNREACHABLE, .message = "away" }, "start it");
    findings_fail(&findings, &(struct error){ ERR_USAGE, .message = "wrong" }, "mend it");
    ck_assert_int_eq(findings_exit_status(&findings), EXIT_UNREACHABLE);
}
