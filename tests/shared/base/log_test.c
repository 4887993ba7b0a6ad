#include "shared/base/log.h"

#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

static const struct {
    const char *message, *written;
} messages[] = {
    { "a \"b\" \\ é", "\"a \\\"b\\\" \\\\ é\"}\n" },
    { "a\nb\033[2J\x7f\xc2\x9b", "\"a\\u000ab\\u001b[2J\\u007f\\u009b\"}\n" },
    { "\xff", "\"\xef\xbf\xbd\"}\n" },
};

TEST_ROWS(any_message_makes_one_line_of_json, messages)
{
    AUTO_CLOSE int file = memfd_create("log", MFD_CLOEXEC);
    AUTO_CLOSE int usual = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    log_use_json(true);
    log_set_run("run");
    log_warning("%s", row->message);
    dup2(usual, STDERR_FILENO);

    AUTO_BUFFER struct buffer line = { 0 };
    ck_assert(lseek(file, 0, SEEK_SET) == 0 && fd_read_all(file, KIB, &line) == 0);
    assert_contains(buffer_text(&line), row->written);
    AUTO_JSON struct json *object = NULL;
    struct error err;
    ASSERT_OK(json_parse(buffer_slice(&line), &object, &err));
    ck_assert_str_eq(json_get_string(object, "run_id"), "run");
    ck_assert_str_eq(json_get_string(object, "level"), "warning");
}
