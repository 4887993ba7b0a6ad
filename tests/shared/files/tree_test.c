#include "shared/files/tree.h"

#include <sys/stat.h>

#include "shared/base/file.h"
#include "tests/support/test.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define HEADER "runfleet-tree-1\n"

/* Signatures cover a pack's digest, so its layout must never change. */
static const struct slice pinned = BYTES(HEADER "f 1 3\nZa\0\n"
                                                "d 3 0\nbin"
                                                "x 7 2\nbin/run#!"
                                                "d 5 0\nempty"
                                                "l 4 7\nlinkbin/run");

static void assert_pinned(const struct tree *tree)
{
    AUTO_BUFFER struct buffer pack = tree_pack(tree);
    ck_assert_uint_eq(pack.size, pinned.size);
    ck_assert_mem_eq(pack.data, pinned.data, pinned.size);
}

TEST(a_pack_lists_normalised_paths_in_byte_order)
{
    AUTO_TREE struct tree tree = { 0 };
    struct error err;
    ASSERT_OK(tree_add(&tree, "link", TREE_LINK, slice_of("bin/run"), &err));
    ASSERT_OK(tree_add(&tree, "./bin//run", TREE_PROGRAM, slice_of("#!"), &err));
    ASSERT_OK(tree_add(&tree, "empty/", TREE_FOLDER, slice_of(""), &err));
    ASSERT_OK(tree_add(&tree, "Z", TREE_FILE, (struct slice)BYTES("a\0\n"), &err));
    ASSERT_OK(tree_add(&tree, "gone", TREE_FILE, slice_of("soon"), &err));
    tree_remove(&tree, "gone");
    tree_remove(&tree, "bin");
    assert_pinned(&tree);
    ck_assert_uint_eq(tree.bytes, 12);
}

TEST(sources_are_read_without_times_git_and_caches)
{
    AUTO_TREE struct tree written = { 0 };
    AUTO_TREE struct tree read = { 0 };
    AUTO_FREE char *folder = test_folder();
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, folder);
    struct error err;
    ASSERT_OK(tree_unpack(&written, pinned, &err));
    ASSERT_OK(tree_write_folder(&written, fd, &err));
    test_write(folder, "bin/.git/config", "");
    test_write(folder, "__pycache__/a.pyc", "");
    ck_assert_int_eq(utimensat(fd, "Z", NULL, 0), 0);
    ASSERT_OK(tree_read_sources(&read, fd, &err));
    assert_pinned(&read);
}

TEST(a_folder_keeps_its_order_of_age_and_its_git)
{
    static const char pack[] = HEADER "f 4 0 1\n.gitf 1 0 2\naf 1 0\nbl 1 1 1\ncb";
    AUTO_TREE struct tree written = { 0 };
    AUTO_TREE struct tree read = { 0 };
    AUTO_FREE char *folder = test_folder();
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, folder);
    struct error err;
    ASSERT_OK(tree_unpack(&written, slice_of(pack), &err));
    ASSERT_OK(tree_write_folder(&written, fd, &err));
    struct stat status;
    ck_assert_int_eq(fstatat(fd, "a", &status, 0), 0);
    ck_assert_int_eq(status.st_mtime, TREE_EPOCH_SECONDS + 2);
    ASSERT_OK(tree_read_folder(&read, fd, &err));
    AUTO_BUFFER struct buffer again = tree_pack(&read);
    ck_assert_str_eq(buffer_text(&again), pack);
}

TEST(a_pipe_in_a_folder_is_refused)
{
    AUTO_TREE struct tree tree = { 0 };
    AUTO_FREE char *folder = test_folder();
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, folder);
    struct error err;
    ck_assert_int_eq(mkfifoat(fd, "pipe", 0600), 0);
    ASSERT_FAILS(tree_read_folder(&tree, fd, &err), ERR_MALFORMED, "pipe is a device, a pipe");
}

TEST(a_path_is_limited_in_length_and_depth)
{
    AUTO_TREE struct tree tree = { 0 };
    AUTO_BUFFER struct buffer deep = { 0 };
    AUTO_FREE char *wide = string_format("%*s", TREE_PATH_BYTES_MAX + 1, "");
    for (int i = 0; i <= TREE_DEPTH_MAX; i++)
        buffer_add_text(&deep, "d/");
    struct slice none = slice_of("");
    struct error err;
    ASSERT_FAILS(tree_add(&tree, wide, TREE_FILE, none, &err), ERR_MALFORMED, "the limit");
    ASSERT_FAILS(tree_add(&tree, deep.data, TREE_FILE, none, &err), ERR_MALFORMED, "the limit");
    ASSERT_OK(tree_add(&tree, wide + 1, TREE_FILE, none, &err));
    ASSERT_OK(tree_add(&tree, deep.data + 2, TREE_FILE, none, &err));
}

static const struct {
    struct slice pack;
    const char *message;
} damaged[] = {
    { BYTES(""), "damaged" },
    { BYTES("runfleet-tree-2\n"), "a later Runfleet" },
    { BYTES(HEADER "f 1 0"), "damaged" },
    { BYTES(HEADER "f 1\na"), "damaged" },
    { BYTES(HEADER "f 1 2\nab"), "damaged" },
    { BYTES(HEADER "f 1 -1\na"), "damaged" },
    { BYTES(HEADER "f 1 99999999999999999999\na"), "damaged" },
    { BYTES(HEADER "f 1 0\natrailing"), "damaged" },
    { BYTES(HEADER "f 1 0 -1\na"), "damaged" },
    { BYTES(HEADER "f 1 0 9223372036854775807\na"), "damaged" },
    { BYTES(HEADER "q 1 0\na"), "damaged" },
    { BYTES(HEADER "file 1 0\na"), "damaged" },
    { BYTES(HEADER "f 3 0\na\0b"), "damaged" },
    { BYTES(HEADER "f 4 0\n../a"), "outside" },
    { BYTES(HEADER "f 2 0\n/a"), "outside" },
    { BYTES(HEADER "f 0 0\n"), "twice" },
    { BYTES(HEADER "f 1 0\naf 1 0\na"), "twice" },
    { BYTES(HEADER "f 3 0\na/bl 1 1\na/"), "twice" },
    { BYTES(HEADER "f 1 0\naf 3 0\na/b"), "a is a file" },
    { BYTES(HEADER "l 1 1\na/f 5 0\na/b/c"), "a is a link" },
};

TEST_ROWS(a_damaged_pack_is_refused, damaged)
{
    AUTO_TREE struct tree tree = { 0 };
    struct error err;
    ASSERT_FAILS(tree_unpack(&tree, row->pack, &err), ERR_MALFORMED, row->message);
}
