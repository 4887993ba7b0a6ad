#include "shared/files/compiled.h"

#include "tests/support/test.h"

static const struct {
    const char *path, *content;
    bool is_compiled;
} files[] = {
    { "bin/tool", "\177ELF\2\1", true },
    { "libm", "!<arch>\n", true },
    { "A.class", "\xCA\xFE\xBA\xBE", true },
    { "src/main.o", "", true },
    { "app.jar", "PK\3\4", true },
    { "main.c", "int main;", false },
    { "go.mod", "module m", false },
    { "a.o/Makefile", "all:", false },
    { "configure", "#!/bin/sh", false },
    { "short", "\177EL", false },
    { "empty", "", false },
};

TEST_ROWS(a_compiled_file_is_known_by_its_first_bytes_or_its_extension, files)
{
    ck_assert_int_eq(file_is_compiled(row->path, slice_of(row->content)), row->is_compiled);
}
