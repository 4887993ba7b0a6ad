#include "shared/unit/project.h"

#include <archive.h>
#include <archive_entry.h>

#include "shared/base/strings.h"
#include "tests/support/test.h"

/* `members` has words such as "name" for an empty file, and "name>target" for a link. */
static void add_tar(struct tree *files, const char *path, const char *members)
{
    static char bytes[64 * KIB];
    size_t size = 0;
    struct archive *tar = archive_write_new();
    archive_write_set_format_ustar(tar);
    archive_write_open_memory(tar, bytes, sizeof bytes, &size);
    AUTO_STRINGS struct strings words = { 0 };
    strings_add_split(&words, members, ' ');
    for (size_t i = 0; i < words.count; i++) {
        AUTO_STRINGS struct strings parts = { 0 };
        strings_add_split(&parts, words.items[i], '>');
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, parts.items[0]);
        archive_entry_set_mode(entry, (parts.count > 1 ? AE_IFLNK : AE_IFREG) | 0644);
        archive_entry_set_symlink(entry, parts.items[1]);
        archive_entry_set_size(entry, 0);
        ck_assert_int_eq(archive_write_header(tar, entry), ARCHIVE_OK);
        archive_entry_free(entry);
    }
    archive_write_free(tar);
    struct error err;
    ASSERT_OK(tree_add(files, path, TREE_FILE, (struct slice){ bytes, size }, &err));
}

static void note_path(void *value, void *paths)
{
    const struct tree_entry *entry = value;
    if (entry->kind != TREE_FOLDER)
        strings_add(paths, entry->path);
}

/* The unit holds notes, src/main.c, and p.tar with `members`. */
static const struct {
    const char *ref, *directory, *members, *paths, *refusal;
} cases[] = {
    { ".", ".", "a", .paths = "notes p.tar src/main.c" },
    { ".", "app", "a", .paths = "app/notes app/p.tar app/src/main.c" },
    { "src", ".", "a", .paths = "main.c notes p.tar" },
    { "./src/", "src", "a", .paths = "notes p.tar src/main.c" },
    { "p.tar", ".", "a src/b", .paths = "a notes src/b src/main.c" },
    { "archive://p", "app", "a", .paths = "app/a notes src/main.c" },
    { "p.tar", ".", "a d/up>../a", .paths = "a d/up notes src/main.c" },
    { "q.tar", ".", "a", .refusal = "is not among the unit's files" },
    { "../p.tar", ".", "a", .refusal = "is not among the unit's files" },
    { "notes", ".", "a", .refusal = "notes: " },
    { "p.tar", ".", "a a", .refusal = "a occurs twice" },
    { "p.tar", ".", "out>/etc", .refusal = "leads out of the archive" },
    { "p.tar", "app", "out>..", .refusal = "leads out of the archive" },
    { "p.tar", ".", "d/top>.. out>d/top/..", .refusal = "leads out of the archive" },
    { "p.tar", ".", "here>. here/a", .refusal = "here is a link" },
};

TEST_ROWS(a_project_takes_the_place_of_its_archive_or_folder, cases)
{
    AUTO_TREE struct tree files = { 0 };
    struct error err;
    ASSERT_OK(tree_add(&files, "notes", TREE_FILE, slice_of("text"), &err));
    ASSERT_OK(tree_add(&files, "src/main.c", TREE_FILE, slice_of(""), &err));
    add_tar(&files, "p.tar", row->members);

    int status = project_unpack(&files, row->ref, row->directory, &err);
    if (row->refusal)
        ASSERT_FAILS(status, ERR_MALFORMED, row->refusal);
    else
        ASSERT_OK(status);
    AUTO_STRINGS struct strings paths = { 0 };
    map_visit(&files.entries, note_path, &paths);
    AUTO_FREE char *listing = strings_join(&paths, " ");
    ck_assert_str_eq(listing, row->refusal ? "notes p.tar src/main.c" : row->paths);
}

TEST(the_projects_file_wins_over_the_units_of_the_same_name)
{
    AUTO_TREE struct tree files = { 0 };
    struct error err;
    ASSERT_OK(tree_add(&files, "notes", TREE_FILE, slice_of("the unit's"), &err));
    ASSERT_OK(tree_add(&files, "src/notes", TREE_FILE, slice_of("the project's"), &err));
    ASSERT_OK(project_unpack(&files, "src", ".", &err));
    ck_assert_str_eq(buffer_text(&tree_get(&files, "notes")->content), "the project's");
}
