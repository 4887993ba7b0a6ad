#include "shared/format/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "tests/support/test.h"

#define TAR ARCHIVE_FORMAT_TAR_PAX_RESTRICTED
#define ZIP ARCHIVE_FORMAT_ZIP
#define HARD_LINK 0

static const struct archive_limits limits = { .bytes = MIB, .entries = 16 };

struct item {
    const char *name;
    mode_t mode;
    const char *text; /* A file's content, or a link's target. */
};

struct packing {
    int format;
    int filter;
    const char *options;
};

static la_ssize_t collect(struct archive *writer, void *out, const void *bytes, size_t size)
{
    (void)writer;
    buffer_add(out, bytes, size);
    return (la_ssize_t)size;
}

static void pack_item(struct archive *writer, const struct item *item)
{
    struct slice content = slice_of(S_ISREG(item->mode) ? item->text : NULL);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, item->name);
    archive_entry_set_mode(entry, item->mode);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    if (item->mode == HARD_LINK)
        archive_entry_set_hardlink(entry, item->text);
    if (S_ISLNK(item->mode))
        archive_entry_set_symlink(entry, item->text);
    ck_assert_int_ge(archive_write_header(writer, entry), ARCHIVE_WARN);
    if (content.size > 0)
        ck_assert_int_gt(archive_write_data(writer, content.data, content.size), 0);
    archive_entry_free(entry);
}

/* `items` ends with one that has no name. Leaves the process in the C locale. */
static struct buffer pack(struct packing packing, const struct item *items)
{
    struct buffer out = { 0 };
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    struct archive *writer = archive_write_new();
    ck_assert_int_eq(archive_write_set_format(writer, packing.format), ARCHIVE_OK);
    ck_assert_int_eq(archive_write_add_filter(writer, packing.filter), ARCHIVE_OK);
    ck_assert_int_eq(archive_write_set_options(writer, packing.options), ARCHIVE_OK);
    archive_write_set_passphrase(writer, "password");
    archive_write_set_bytes_in_last_block(writer, 1);
    archive_write_open(writer, &out, NULL, collect, NULL);
    for (; items->name; items++)
        pack_item(writer, items);
    ck_assert_int_eq(archive_write_free(writer), ARCHIVE_OK);
    setlocale(LC_CTYPE, "C");
    return out;
}

/* Runs a script in an empty folder, and gives the archive that it prints. */
static struct buffer pack_by_script(const char *script)
{
    AUTO_FREE char *folder = test_folder();
    AUTO_FREE char *command =
        string_format("cd \"$0\"; mkdir work; cd work; exec >../archive; %s", script);
    char *argv[] = { "sh", "-ec", command, folder, NULL };
    char *variables[] = { "PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8", NULL };
    pid_t child;
    int status = -1;
    ck_assert_int_eq(posix_spawn(&child, "/bin/sh", NULL, NULL, argv, variables), 0);
    waitpid(child, &status, 0);
    ck_assert_msg(status == 0, "this failed: %s", script);

    AUTO_FREE char *path = path_join(folder, "archive");
    struct buffer out = { 0 };
    struct error err;
    ASSERT_OK(file_read(AT_FDCWD, path, 4 * MIB, &out, &err));
    return out;
}

/* Lists members as ls -F does, each with its content. A run of NUL shows as its length. */
static int list(const struct archive_member *member, void *out, struct error *err)
{
    (void)err;
    static const char *const marks[] = {
        [MEMBER_FILE] = "=", [MEMBER_FOLDER] = "/", [MEMBER_LINK] = "@"
    };
    buffer_printf(out, "%s%s%s", member->path, member->executable ? "*" : "", marks[member->kind]);
    size_t zeros = 0;
    for (size_t i = 0; i <= member->content.size; i++) {
        const char *byte = i < member->content.size ? &member->content.data[i] : " ";
        if (*byte == '\0') {
            zeros++;
            continue;
        }
        if (zeros > 0)
            buffer_printf(out, "<%zu>", zeros);
        zeros = 0;
        buffer_add_char(out, *byte);
    }
    return 0;
}

static void assert_members(const struct buffer *archive, const char *expected)
{
    AUTO_BUFFER struct buffer listing = { 0 };
    struct error err;
    ASSERT_OK(archive_unpack(buffer_slice(archive), &limits, list, &listing, &err));
    ck_assert_str_eq(buffer_text(&listing), expected);
}

static void assert_refused(const struct buffer *archive, struct archive_limits within,
                           const char *message)
{
    AUTO_BUFFER struct buffer listing = { 0 };
    struct error err;
    ASSERT_FAILS(archive_unpack(buffer_slice(archive), &within, list, &listing, &err),
                 ERR_MALFORMED, message);
}

static const struct packing packings[] = {
    { .format = TAR },
    { .format = ARCHIVE_FORMAT_TAR_GNUTAR },
    { .format = TAR, .filter = ARCHIVE_FILTER_GZIP },
    { .format = TAR, .filter = ARCHIVE_FILTER_BZIP2 },
    { .format = TAR, .filter = ARCHIVE_FILTER_XZ },
    { .format = TAR, .filter = ARCHIVE_FILTER_ZSTD },
    { .format = ZIP },
    { .format = ZIP, .options = "compression=store,zip64" },
};

static const struct item project[] = {
    { "./", S_IFDIR | 0755, NULL },
    { "./bin/", S_IFDIR | 0755, NULL },
    { "./bin//run", S_IFREG | 04755, "go" },
    { "./bin/._run", S_IFREG | 0644, "mac" },
    { "__MACOSX/bin/", S_IFDIR | 0755, NULL },
    { "Zürich/日本.txt", S_IFREG | 0600, "hi" },
    { "empty", S_IFREG | 0644, "" },
    { "latest", S_IFLNK | 0777, "../é" },
    { 0 },
};
static const char project_listing[] = "bin/ bin/run*=go Zürich/日本.txt=hi empty= latest@../é ";

TEST_ROWS(every_format_gives_the_same_members, packings)
{
    AUTO_BUFFER struct buffer archive = pack(*row, project);
    assert_members(&archive, project_listing);
    ck_assert_ptr_eq(uselocale((locale_t)0), LC_GLOBAL_LOCALE);
}

TEST_ROWS(both_limits_are_exact, packings)
{
    AUTO_BUFFER struct buffer archive = pack(*row, project);
    AUTO_BUFFER struct buffer listing = { 0 };
    struct archive_limits exact = { .bytes = 12, .entries = 8 };
    struct error err;
    ASSERT_OK(archive_unpack(buffer_slice(&archive), &exact, list, &listing, &err));
    assert_refused(&archive, (struct archive_limits){ .bytes = 11, .entries = 8 },
                   "member \"latest\": the archive unpacks to more than 11 bytes");
    assert_refused(&archive, (struct archive_limits){ .bytes = 12, .entries = 7 },
                   "member \"latest\": the archive has more than 7 entries");
}

TEST_ROWS(an_archive_cut_anywhere_is_refused, packings)
{
    AUTO_BUFFER struct buffer archive = pack(*row, project);
    /* The first of a plain tar's two zero blocks is enough to show that it is whole. */
    size_t needed = archive.size - (row->format != ZIP && !row->filter ? 512 : 0);
    for (size_t size = needed; size-- > 0;) {
        buffer_truncate(&archive, size);
        assert_refused(&archive, limits, "cut short");
    }
}

TEST_ROWS(a_damaged_archive_never_gives_a_path_that_leads_outside, packings)
{
    AUTO_BUFFER struct buffer archive = pack(*row, project);
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        char *byte = &archive.data[test_random(&seed, archive.size)];
        char saved = *byte;
        *byte = "./\\\0\x7F\xFF"[test_random(&seed, 6)];
        AUTO_BUFFER struct buffer listing = { 0 };
        struct error err;
        buffer_add_char(&listing, ' ');
        if (archive_unpack(buffer_slice(&archive), &limits, list, &listing, &err) < 0)
            ck_assert_int_eq(err.code, ERR_MALFORMED);
        ck_assert(!strstr(listing.data, " /") && !strstr(listing.data, " ../"));
        *byte = saved;
    }
}

static const struct {
    const char *script;
    const char *members;
} real_archives[] = {
    { "mkdir d; printf 1 >d/é; chmod +x d/é; ln -s d l; tar --sort=name -czf - .",
      "d/ d/é*=1 l@d " },
    { "printf 1 >é; ln é b; ln -s é c; ln -P c d; tar --format=pax -cf - ./é ./b c d",
      "é=1 b=1 c@é d@é " },
    { "printf 1 >'a\\b'; tar -cf - .", "a\\b=1 " },
    { "truncate -s 64K a; printf x >>a; truncate -s 1M a; tar -Scf - a", "a=<65536>x<983039> " },
    { "truncate -s 1M a; tar --format=pax -Scf - a", "a=<1048576> " },
    { "git init -q -b main; printf 1 >é; git add é; git -c user.name=a -c user.email=a commit -qma;"
      "git archive --format=tar.gz --prefix=p/ HEAD",
      "p/ p/é=1 " },
    { "git init -q -b main; printf 1 >é; chmod +x é; ln -s é l; git add .;"
      "git archive --format=zip $(git write-tree)",
      "l@é é*=1 " },
};

TEST_ROWS(what_tar_and_git_make_is_read, real_archives)
{
    AUTO_BUFFER struct buffer archive = pack_by_script(row->script);
    assert_members(&archive, row->members);
}

static const struct {
    const char *script;
    const char *message;
} real_refusals[] = {
    { "truncate -s 1T a; tar -Scf - a", "member \"a\": the archive unpacks to more" },
    { "truncate -s 8M a; tar -czf - a", "member \"a\": the archive unpacks to more" },
    { "truncate -s 600K a; ln a b; tar -czf - a b", "member \"b\": the archive unpacks to more" },
    { ": >a; { tar -cf - a; head -c 8M /dev/zero; } | gzip", "unpacks to more" },
    { ": >a; tar -cf t a; gzip <t | head -c -8; printf 'CRC!\\0\\50\\0\\0'", "gzip's checksum" },
    { ": >a; tar -cf - a | gzip; gzip <a | head -c -8; printf 'CRC!\\0\\0\\0\\0'",
      "gzip's checksum" },
    { "tar -cf - -T /dev/null", "is empty" },
    { "seq 1000 | gzip", "neither a tar nor a zip" },
    { "seq 1000", "neither a tar nor a zip" },
};

TEST_ROWS(what_is_too_large_or_no_archive_is_refused, real_refusals)
{
    AUTO_BUFFER struct buffer archive = pack_by_script(row->script);
    assert_refused(&archive, limits, row->message);
}

/* Finds a part of a zip, from `start` on. */
static char *find(const struct buffer *archive, const char *start, const char *text)
{
    return memmem(start, archive->size - (size_t)(start - archive->data), text, strlen(text));
}

TEST(a_zip_from_windows_has_backslashes_and_no_modes)
{
    static const struct item items[] = {
        { "src\\", S_IFREG | 0755, "" },
        { "src\\é.py", S_IFREG | 0755, "1" },
        { "src/lib\\", S_IFREG | 0755, "" },
        { "src/lib\\b.py", S_IFREG | 0755, "2" },
        { 0 },
    };
    AUTO_BUFFER struct buffer archive = pack((struct packing){ .format = ZIP }, items);
    for (char *record = archive.data; (record = find(&archive, record, "PK\1\2")); record++) {
        record[5] = 0;             /* Made on MS-DOS. */
        memset(record + 38, 0, 4); /* No attributes. */
    }
    assert_members(&archive, "src/ src/é.py=1 src/lib/ src/lib/b.py=2 ");
}

TEST(a_zip_with_a_wrong_checksum_is_refused)
{
    static const struct item items[] = { { "a", S_IFREG | 0644, "content" }, { 0 } };
    AUTO_BUFFER struct buffer archive =
        pack((struct packing){ .format = ZIP, .options = "compression=store" }, items);
    *find(&archive, archive.data, "content") = 'C';
    assert_refused(&archive, limits, "member \"a\": the archive is damaged");
}

static const struct {
    struct packing packing;
    struct item item;
    const char *message;
} refusals[] = {
    { { .format = TAR }, { "/a", S_IFREG, "" }, "member \"/a\": its path is absolute" },
    { { .format = ZIP }, { "\\a", S_IFREG, "" }, "absolute" },
    { { .format = ZIP }, { "C:\\a", S_IFREG, "" }, "absolute" },
    { { .format = TAR }, { "a/../b", S_IFREG, "" }, "member \"a/../b\": its path has \"..\"" },
    { { .format = ZIP }, { "a/..\\..\\b", S_IFREG, "" }, "\"..\"" },
    { { .format = TAR }, { "__MACOSX/../../._a", S_IFREG, "" }, "\"..\"" },
    { { .format = TAR }, { ".", S_IFLNK, "a" }, "no name" },
    { { .format = TAR }, { "a", S_IFCHR, NULL }, "member \"a\": it is a device" },
    { { .format = TAR }, { "a", S_IFBLK, NULL }, "device" },
    { { .format = TAR }, { "a", S_IFIFO, NULL }, "FIFO" },
    { { .format = TAR }, { "caf\xE9", S_IFREG, "" }, "its name is not UTF-8" },
    { { .format = ZIP }, { "caf\xE9", S_IFREG, "" }, "its name is not UTF-8" },
    { { .format = TAR }, { "a", S_IFLNK, "caf\xE9" }, "target is empty or not UTF-8" },
    { { .format = TAR }, { "a", HARD_LINK, "../b" }, "no earlier file" },
    { { .format = TAR }, { "a", HARD_LINK, "a" }, "no earlier file" },
    { { .format = ZIP, .options = "encryption=zipcrypt" }, { "a", S_IFREG, "1" }, "encrypted" },
    { { .format = ZIP, .options = "encryption=aes256" }, { "a", S_IFREG, "1" }, "encrypted" },
};

TEST_ROWS(a_refusal_names_the_member_and_the_cause, refusals)
{
    AUTO_BUFFER struct buffer archive = pack(row->packing, (struct item[]){ row->item, { 0 } });
    assert_refused(&archive, limits, row->message);
}

TEST(a_path_that_is_too_long_leaves_room_for_the_cause)
{
    AUTO_FREE char *name = string_format("%05000d", 0);
    AUTO_BUFFER struct buffer archive =
        pack((struct packing){ .format = TAR }, (struct item[]){ { name, S_IFREG, "" }, { 0 } });
    assert_refused(&archive, limits, "000...\": its path has more than 4095 bytes; shorten it");
}

static int refuse(const struct archive_member *member, void *visits, struct error *err)
{
    ++*(int *)visits;
    return error_set(err, ERR_STAGING_FAILED, "no room for %s", member->path);
}

TEST(a_visitor_that_fails_ends_the_unpacking_with_its_error)
{
    AUTO_BUFFER struct buffer archive = pack(packings[0], project);
    int visits = 0;
    struct error err;
    ASSERT_FAILS(archive_unpack(buffer_slice(&archive), &limits, refuse, &visits, &err),
                 ERR_STAGING_FAILED, "no room for bin");
    ck_assert_int_eq(visits, 1);
}
