/* Runs every registered suite. CK_RUN_SUITE=tests/shared/format/json_test.c runs one. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/map.h"
#include "tests/support/test.h"

#define TIMEOUT_SECONDS 60

struct test_file {
    SRunner *runner;
    TCase *tests;
};

struct tally {
    int passed;
    int failed;
};

static struct map files_by_name;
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

    struct test_file *file = map_get(&files_by_name, slice_of(test->file));
    if (!file) {
        Suite *suite = suite_create(test->file);
        file = NEW(struct test_file);
        file->tests = tcase_create("tests");
        tcase_set_timeout(file->tests, TIMEOUT_SECONDS);
        suite_add_tcase(suite, file->tests);
        file->runner = srunner_create(suite);
        map_put(&files_by_name, slice_of(test->file), file);
    }
    tcase_add_loop_test(file->tests, test, 0, (int)count);
}

static void test_file_free(void *value)
{
    struct test_file *file = value;
    srunner_free(file->runner);
    free(file);
}

static void run_suite(SRunner *runner, struct tally *tally)
{
    srunner_run_all(runner, CK_SILENT);
    int failed = srunner_ntests_failed(runner);
    tally->passed += srunner_ntests_run(runner) - failed;
    tally->failed += failed;
    if (failed > 0)
        srunner_print(runner, CK_NORMAL);
    fflush(stdout);
}

/* Check's runner allocates for every assertion that a test passes, and AddressSanitizer holds on to
 * freed memory. With one runner for all suites, every later test would inherit that heap, and
 * search it for leaks. `context` is the tally, in shared memory. */
static void run_in_own_process(void *value, void *context)
{
    const struct test_file *file = value;
    struct tally *tally = context;
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        run_suite(file->runner, tally);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0) {
        printf("FAILED: the runner of a suite did not start, or broke down\n");
        tally->failed++;
    }
}

int main(void)
{
    char scratch[] = "/tmp/runfleet-check-XXXXXX";
    if (!mkdtemp(scratch) || setenv("TMPDIR", scratch, 1) < 0) {
        perror("cannot make a scratch folder");
        return EXIT_FAILURE;
    }
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED) {
        perror("cannot map shared memory");
        return EXIT_FAILURE;
    }
    map_visit(&files_by_name, run_in_own_process, tally);
    int failed = tally->failed + empty;
    printf("%d passed, %d failed, %d skipped\n", tally->passed, failed, skipped);

    map_clear(&files_by_name, test_file_free);
    folder_remove(AT_FDCWD, scratch);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
