#include "shared/unit/dependencies.h"

#include "tests/support/test.h"

/* `arguments` is what pip gets, and `fault` a part of the one problem. */
static const struct {
    const char *list, *arguments, *fault;
} cases[] = {
    { "[{`name`: `attrs`}, {`name`: `a[b,c]`, `version`: `*`}]", .arguments = "-- attrs a[b,c]" },
    { "[{`name`: `a`, `version`: `1.4`, `source`: `PyPI`}]", .arguments = "-- a==1.4" },
    { "[{`name`: `a`, `version`: `>=1.4,<2`}]", .arguments = "-- a>=1.4,<2" },
    { "[{`name`: `a`, `source`: `vendor`}]", .arguments = "--find-links=./vendor -- a" },
    { "[{`name`: `a[b]`, `source`: `vendor/a.whl`}]", .arguments = "-- ./vendor/a.whl[b] a[b]" },
    { "[{`name`: `A.b`, `version`: `2`, `source`: `a_b-2.0-any.whl`}]",
      .arguments = "-- ./a_b-2.0-any.whl A.b==2" },
    { "[{`name`: `a-b`, `version`: `>3`, `source`: `a_b-2.0-any.whl`}]",
      .arguments = "-- ./a_b-2.0-any.whl a-b>3" },
    { "[{`name`: `a`, `source`: `a_b-2.0-any.whl`}]", .fault = "another package" },
    { "[{`name`: `a-b`, `version`: `2.0.1`, `source`: `a_b-2.0-any.whl`}]",
      .fault = "another version" },
    { "[{`name`: `a`, `source`: `https://h.test/a.whl#sha256=0`}]",
      .arguments = "-- a @ https://h.test/a.whl#sha256=0 a" },
    { "[{`name`: `a`, `source`: `https://h.test/simple`}]",
      .arguments = "--index-url=https://h.test/simple -- a" },
    { "[{`name`: `a`, `source`: `http://me@h.test:81/simple`}]",
      .arguments = "--index-url=http://me@h.test:81/simple --trusted-host=h.test:81 -- a" },
    { "[{`name`: `--pre`}]", .fault = "`name`" },
    { "[{`name`: `a==1`}]", .fault = "put its version in `version`" },
    { "[{`name`: `a`, `version`: `^1.4`}]", .fault = "`version`" },
    { "[{`name`: `a`, `source`: `vendor/b.whl`}]", .fault = "`source`" },
    { "[{`name`: `a`, `source`: `../vendor`}]", .fault = "`source`" },
    { "[{`name`: `a`, `source`: `requirements.txt`}]", .fault = "`source`" },
    { "[{`name`: `a`, `source`: `https://h.test/`}, {`name`: `b`, `source`: `https://i.test/`}]",
      .fault = "a second index" },
};

TEST_ROWS(a_dependency_reaches_pip_as_it_is_meant_or_is_refused, cases)
{
    AUTO_TREE struct tree files = { 0 };
    struct error err;
    ASSERT_OK(tree_add(&files, "vendor/a.whl", TREE_FILE, slice_of(""), &err));
    ASSERT_OK(tree_add(&files, "requirements.txt", TREE_FILE, slice_of(""), &err));
    ASSERT_OK(tree_add(&files, "a_b-2.0-any.whl", TREE_FILE, slice_of(""), &err));
    AUTO_JSON struct json *list = test_json(row->list);
    AUTO_PROBLEMS struct problems problems = { 0 };
    dependencies_review(list, &files, "unit.yaml", &problems);
    ck_assert_uint_eq(problems.count, row->fault != NULL);
    if (row->fault) {
        ck_assert_str_eq(problems.items[0].code, "invalid_dependency");
        assert_contains(problems.items[0].message, row->fault);
        return;
    }

    AUTO_STRINGS struct strings argv = { 0 };
    dependencies_add_arguments(list, &argv);
    AUTO_FREE char *arguments = strings_join(&argv, " ");
    ck_assert_str_eq(arguments, row->arguments);
}
