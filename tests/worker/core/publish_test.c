#include "worker/core/publish.h"

#include "tests/support/test.h"

static const struct {
    enum delivery_outcome outcome;
    enum reaction in_company, at_fault;
} reports[] = {
    { DELIVERY_ACKNOWLEDGED, REACT_GO_ON, REACT_GO_ON },
    { DELIVERY_FAILED, REACT_WAIT, REACT_WAIT },
    { DELIVERY_TOO_LARGE, REACT_SEND_ALONE, REACT_SHRINK },
    { DELIVERY_INVALID, REACT_SEND_ALONE, REACT_GIVE_UP },
    { DELIVERY_REFUSED, REACT_SEND_ALONE, REACT_GIVE_UP },
};

TEST_ROWS(only_a_record_that_is_itself_at_fault_is_cut_or_given_up, reports)
{
    ck_assert_int_eq(publication_react(row->outcome, false), row->in_company);
    ck_assert_int_eq(publication_react(row->outcome, true), row->at_fault);
}

TEST(each_cut_is_tried_once_even_if_the_result_does_not_shrink)
{
    struct publication publication = { 0 };
    ck_assert_uint_eq(publication_next_cut(&publication, 64 * KIB), 12 * KIB);
    ck_assert_uint_eq(publication_next_cut(&publication, 64 * KIB), 2 * KIB);
    ck_assert_uint_eq(publication_next_cut(&publication, 64 * KIB), 0);
}

TEST(a_dead_letter_loses_the_result_before_the_request)
{
    struct publication publication = { .result_refusal = "refused" };
    ck_assert(publication_shrink_dead_letter(&publication));
    ck_assert_int_eq(publication.dead_content, DEAD_WITH_REQUEST);
    ck_assert(publication_shrink_dead_letter(&publication));
    ck_assert_int_eq(publication.dead_content, DEAD_WITH_CAUSE);
    ck_assert(!publication_shrink_dead_letter(&publication));

    struct publication without_result = { 0 };
    ck_assert(publication_shrink_dead_letter(&without_result));
    ck_assert_int_eq(without_result.dead_content, DEAD_WITH_CAUSE);
}
