#include "shared/base/file.h"

#include "shared/base/path.h"
#include "tests/support/test.h"

static const struct {
    const char *path;
    int cause;
} folders[] = {
    { "a/b/c", 0 }, { "a/b/", 0 }, { "old", 0 }, { "a/../b", 0 }, { "old/file/a/b", ENOTDIR },
};

TEST_ROWS(a_folder_is_made_with_all_that_lead_to_it, folders)
{
    AUTO_FREE char *top = test_folder();
    AUTO_FREE char *path = path_join(top, row->path);
    test_write(top, "old/file", "");
    ck_assert_int_eq(folder_make(path, 0700) < 0 ? errno : 0, row->cause);
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, path);
    ck_assert_int_eq(fd >= 0, row->cause == 0);
}
