/* Runs every registered suite. CK_RUN_SUITE=tests/shared/format/json_test.c runs one. */
#include <stdio.h>
#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/base/map.h"
#include "tests/support/test.h"

#define TIMEOUT_SECONDS 60

static SRunner *runner;
static struct map cases_by_file;
static int skipped;
static int empty;

void test_register(const TTest *test, size_t count, const char *why_skipped)
{
    if (count == 0) {
        printf("%s %s: %s\n", why_skipped ? "SKIPPED" : "FAILED", test->name,
               why_skipped ? why_skipped : "it has no rows");
        ++*(why_skipped ? &skipped : &empty);
        return;
    }
    if (!runner)
        runner = srunner_create(NULL);

    TCase *tests = map_get(&cases_by_file, slice_of(test->file));
    if (!tests) {
        Suite *suite = suite_create(test->file);
        tests = tcase_create("tests");
        tcase_set_timeout(tests, TIMEOUT_SECONDS);
        suite_add_tcase(suite, tests);
        srunner_add_suite(runner, suite);
        map_put(&cases_by_file, slice_of(test->file), tests);
    }
    tcase_add_loop_test(tests, test, 0, (int)count);
}

int main(void)
{
    char scratch[] = "/tmp/runfleet-check-XXXXXX";
    if (!mkdtemp(scratch) || setenv("TMPDIR", scratch, 1) < 0) {
        perror("cannot make a scratch folder");
        return EXIT_FAILURE;
    }
    fflush(stdout);
    srunner_run_all(runner, CK_SILENT);

    int failed = srunner_ntests_failed(runner);
    int passed = srunner_ntests_run(runner) - failed;
    if (failed > 0)
        srunner_print(runner, CK_NORMAL);
    printf("%d passed, %d failed, %d skipped\n", passed, failed + empty, skipped);

    srunner_free(runner);
    map_done(&cases_by_file);
    folder_remove(AT_FDCWD, scratch);
    return failed + empty == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
