#include "shared/base/path.h"

#include "tests/support/test.h"

static const char *const normalised[][2] = {
    { "", "." },      { "./", "." },
    { "//", "/" },    { "/./a//b/", "/a/b" },
    { "./a/.", "a" }, { "..a/...", "..a/..." },
    { "..", NULL },   { "/a/../b", NULL },
};

TEST_ROWS(normalising_drops_empty_components_and_refuses_to_go_up, normalised)
{
    AUTO_FREE char *clean = path_normalise((*row)[0]);
    ck_assert_pstr_eq(clean, (*row)[1]);
}

static const struct {
    const char *path, *folder, *rest;
} nestings[] = {
    { "/a/b/c", "/a", "b/c" }, { "/a", "/a", "" },     { "/a", "/", "a" }, { "/", "/", "" },
    { "/ab", "/a", NULL },     { "/a", "/a/b", NULL }, { "a", "/", NULL },
};

TEST_ROWS(a_path_lies_in_a_folder_by_whole_components, nestings)
{
    ck_assert_pstr_eq(path_within(row->path, row->folder), row->rest);
}

static const struct {
    const char *path, *parent, *last;
} splits[] = {
    { "a", ".", "a" }, { "/a", "/", "a" }, { "/a/b", "/a", "b" }, { "a/b/c", "a/b", "c" }
};

TEST_ROWS(joining_undoes_splitting, splits)
{
    AUTO_FREE char *parent = path_parent(row->path);
    AUTO_FREE char *joined = path_join(row->parent, row->last);
    AUTO_FREE char *same = path_join(row->path, ".");
    ck_assert_str_eq(parent, row->parent);
    ck_assert_str_eq(path_last(row->path), row->last);
    ck_assert_str_eq(joined, row->path);
    ck_assert_str_eq(same, row->path);
}
