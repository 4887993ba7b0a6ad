#include "producer/client/files/collected.h"

#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "tests/support/test.h"

static void keep_notice(const struct fleet *fleet, enum notice_level level, const char *message)
{
    ck_assert_int_eq(level, NOTICE_ERROR);
    strings_add(fleet->context, message);
}

/* The fleet has no way to reach a service, and needs none for files that are in the result. */
TEST(a_file_that_would_leave_the_folder_gets_a_notice_and_the_rest_is_written)
{
    AUTO_STRINGS struct strings notices = { 0 };
    const struct fleet fleet = { "test", .on_notice = keep_notice, .context = &notices };
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(&fleet, "default");
    AUTO_FREE char *top = test_folder();
    AUTO_FREE char *folder = path_join(top, "out");
    AUTO_JSON struct json *result =
        test_json("{`files`: [{`path`: `../a`, `text`: `no`}, {`path`: `b`, `text`: `yes`}]}");

    const struct destination to = { folder, .usual_mode = 0600 };
    ck_assert(!collected_save(&blobs, result, &to, "."));
    ck_assert_uint_eq(notices.count, 1);
    ck_assert(slice_starts_with(slice_of(notices.items[0]), "../a is not written: "));

    AUTO_FREE char *refused = path_join(top, "a");
    AUTO_FREE char *written = path_join(folder, "b");
    AUTO_CLOSE int fd = open(written, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    ck_assert_int_lt(access(refused, F_OK), 0);
    ck_assert_int_eq(fd_read_all(fd, KIB, &text), 0);
    ck_assert_str_eq(buffer_text(&text), "yes");
}
