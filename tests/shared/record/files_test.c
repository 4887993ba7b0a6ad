#include "shared/record/files.h"

#include "shared/record/request.h"
#include "tests/support/test.h"

#define AUTO_REQUEST DONE(request_done)
#define BLOB "`e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855`"

static int adopt_file(const char *file, struct request *request, struct error *err)
{
    AUTO_FREE char *text = string_format("{`unit`:`a`,`files`:[%s]}", file);
    return request_adopt(test_json(text), request, err);
}

static int adopt_collect(const char *members, struct request *request, struct error *err)
{
    AUTO_FREE char *text = string_format("{`unit`:`a`,`collect`:{%s}}", members);
    return request_adopt(test_json(text), request, err);
}

static char *repeat(const char *text, size_t count, const char *separator)
{
    AUTO_STRINGS struct strings copies = { 0 };
    while (copies.count < count)
        strings_add(&copies, text);
    return strings_join(&copies, separator);
}

static const struct {
    const char *text, *path, *value;
    enum file_source source;
    unsigned mode;
    int64_t version;
} orders[] = {
    { "{`path`:`./a//b/`,`text`:``}", "a/b", "", FILE_TEXT, 0644, 0 },
    { "{`path`:`..a/b..`,`text`:`x`,`blob`:null}", "..a/b..", "x", FILE_TEXT, 0644, 0 },
    { "{`path`:`a`,`base64`:`AA==`,`mode`:`755`}", "a", "AA==", FILE_BASE64, 0755, 0 },
    { "{`path`:`a`,`text`:``,`mode`:`0600`}", "a", "", FILE_TEXT, 0600, 0 },
    { "{`path`:`a`,`text`:``,`mode`:`0o400`}", "a", "", FILE_TEXT, 0400, 0 },
    { "{`path`:`a`,`text`:``,`mode`:493}", "a", "", FILE_TEXT, 0755, 0 },
    { "{`path`:`a`,`text`:``,`mode`:0}", "a", "", FILE_TEXT, 0, 0 },
    { "{`path`:`a`,`folder`:true}", "a", NULL, FILE_FOLDER, 0755, 0 },
    { "{`path`:`a/b`,`link`:`../c`}", "a/b", "../c", FILE_LINK, 0644, 0 },
    { "{`from`:`artifact://out/r.csv`}", "work/inputs/r.csv", "out/r.csv", FILE_FROM_ARTIFACT, 0644,
      0 },
    { "{`from`:`artifact://a@b@12`}", "work/inputs/a@b", "a@b", FILE_FROM_ARTIFACT, 0644, 12 },
    { "{`from`:`artifact://a@1b`,`path`:`c`}", "c", "a@1b", FILE_FROM_ARTIFACT, 0644, 0 },
    { "{`from`:`host:///data//in/`}", "work/inputs/in", "/data/in", FILE_FROM_HOST, 0644, 0 },
    { "{`from`:`host:///data`,`path`:``}", ".", "/data", FILE_FROM_HOST, 0644, 0 },
    { "{`from`:`workspace://out/a`}", "work/inputs/a", "out/a", FILE_FROM_WORKSPACE, 0644, 0 },
    { "{`from`:`skill://pdf/a`}", "work/inputs/a", "skills/pdf/a", FILE_FROM_WORKSPACE, 0644, 0 },
};

TEST_ROWS(a_file_is_read_with_its_defaults, orders)
{
    AUTO_REQUEST struct request request = { 0 };
    DONE(file_spec_done) struct file_spec order = { 0 };
    struct error err;
    ASSERT_OK(adopt_file(row->text, &request, &err));
    ASSERT_OK(file_spec_read(json_at(request.document, "/files/0"), &order, &err));
    ck_assert_int_eq(order.source, row->source);
    ck_assert_str_eq(order.path, row->path);
    ck_assert_pstr_eq(order.value, row->value);
    ck_assert_uint_eq(order.mode, row->mode);
    ck_assert_int_eq(order.version, row->version);
}

static const struct {
    const char *text, *message;
} bad_files[] = {
    { "`a`", "/files/0: must be an object" },
    { "{`path`:`a`,`content`:``}", "/files/0/content: unknown key" },
    { "{`path`:`a`}", "needs exactly one of text" },
    { "{`path`:`a`,`folder`:false}", "needs exactly one of text" },
    { "{`path`:`a`,`text`:``,`base64`:``}", "needs exactly one of text" },
    { "{`text`:``}", "needs a `path`" },
    { "{`path`:``,`text`:``}", "does not name something in the workspace" },
    { "{`path`:`..`,`text`:``}", "does not name something in the workspace" },
    { "{`path`:`a/../b`,`text`:``}", "does not name something in the workspace" },
    { "{`path`:`/workspace/a`,`text`:``}", "does not name something in the workspace" },
    { "{`path`:`a\\u0000`,`text`:``}", "must not hold a NUL" },
    { "{`path`:`.`,`tree`:" BLOB ",`read_only`:true}", "does not name something" },
    { "{`path`:`a`,`base64`:`a b!`}", "is not base64" },
    { "{`path`:`a`,`blob`:`E3B0`}", "64 lowercase hex digits" },
    { "{`path`:`a`,`tree`:``}", "64 lowercase hex digits" },
    { "{`path`:`a`,`text`:``,`mode`:644}", "such as 420 for \"644\"" },
    { "{`path`:`a`,`text`:``,`mode`:`4755`}", "a mode must be" },
    { "{`path`:`a`,`text`:``,`mode`:`rwx`}", "a mode must be" },
    { "{`path`:`a`,`text`:``,`mode`:``}", "a mode must be" },
    { "{`path`:`a`,`text`:``,`mode`:-1}", "a mode must be" },
    { "{`path`:`a`,`tree`:" BLOB ",`mode`:`755`}", "leave out `mode`" },
    { "{`from`:`host:///a`,`mode`:`755`}", "leave out `mode`" },
    { "{`path`:`a`,`link`:`/etc`}", "leaves the workspace" },
    { "{`path`:`a/b`,`link`:`../../c`}", "leaves the workspace" },
    { "{`path`:`a`,`link`:`b/../../c`}", "leaves the workspace" },
    { "{`path`:`a`,`link`:`b`,`read_only`:true}", "cannot be read-only" },
    { "{`from`:`skill://a`,`read_only`:true}", "cannot be read-only" },
    { "{`from`:`https://a`}", "must start with artifact://" },
    { "{`from`:`artifact://`}", "an artifact is" },
    { "{`from`:`artifact://a@0`}", "from 1 on" },
    { "{`from`:`artifact://a@99999999999999999999`}", "from 1 on" },
    { "{`from`:`artifact://..`}", "does not name something in the workspace" },
    { "{`from`:`host://data`}", "takes an absolute path" },
    { "{`from`:`host:///data/../etc`}", "takes an absolute path" },
    { "{`from`:`workspace://../a`}", "does not name something in the workspace" },
    { "{`from`:`workspace:///a`}", "does not name something in the workspace" },
    { "{`from`:`skill://../out`}", "does not name something in the workspace" },
};

TEST_ROWS(a_bad_file_is_refused_with_its_place, bad_files)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_FAILS(adopt_file(row->text, &request, &err), ERR_INVALID_REQUEST, row->message);
    assert_contains(err.message, "/files/0");
}

/* `part` may stand `limit` times between `before` and `after`. */
static const struct {
    const char *before, *part, *separator, *after;
    size_t limit;
    const char *message;
} sizes[] = {
    { "{`text`:``,`path`:`", "x", "", "`}", 255, "255 bytes a name" },
    { "{`text`:``,`path`:`", "x", "/", "`}", 128, "128 levels" },
    { "", "{`path`:`a`,`text`:``}", ",", "", REQUEST_FILES_MAX, "the limit is 10000" },
    { "", "{`path`:`a`,`text`:``,`read_only`:true}", ",", "", MOUNTED_FILES_MAX, "whole folders" },
    { "", "{`from`:`host:///a`}", ",", "", MOUNTED_FILES_MAX, "whole folders" },
};

TEST_ROWS(a_limit_on_files_is_exact, sizes)
{
    for (size_t excess = 0; excess < 2; excess++) {
        AUTO_FREE char *parts = repeat(row->part, row->limit + excess, row->separator);
        AUTO_FREE char *text = string_format("%s%s%s", row->before, parts, row->after);
        AUTO_REQUEST struct request request = { 0 };
        struct error err;
        if (excess == 0)
            ASSERT_OK(adopt_file(text, &request, &err));
        else
            ASSERT_FAILS(adopt_file(text, &request, &err), ERR_INVALID_REQUEST, row->message);
    }
}

static void read_collect(const char *members, struct collect_spec *order)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(adopt_collect(members, &request, &err));
    ASSERT_OK(collect_spec_read(json_get(request.document, "collect"), order, &err));
}

static const struct {
    const char *given, *globs;
} globs[] = {
    { "`./out//*.txt`,` `,``", "out/*.txt" },
    { "`{a,b{c,d}}.{x,}`", "a.x a. bc.x bc. bd.x bd." },
    { "`\\\\{a,b}`,`[{]`", "\\{a,b} [{]" },
    { "`$OUTPUT_DIR/**`,`${WORK_DIR}/a`,`$SKILLS_DIR/*`,`$WORKSPACE_DIR/b`",
      "out/** work/a skills/* b" },
    { "`$RUN_DIR/a`,`$OUTPUT_DIRT/a`,`a/$WORK_DIR`", "$RUN_DIR/a $OUTPUT_DIRT/a a/$WORK_DIR" },
};

TEST_ROWS(globs_lose_their_braces_and_variables, globs)
{
    AUTO_FREE char *members = string_format("`globs`:[%s]", row->given);
    DONE(collect_spec_done) struct collect_spec order = { 0 };
    read_collect(members, &order);
    AUTO_FREE char *joined = strings_join(&order.globs, " ");
    ck_assert_str_eq(joined, row->globs);
}

static const struct {
    const char *members;
    int64_t files, file_bytes, total_bytes;
} limits[] = {
    { "`globs`:[]", 100, 4 << 20, 64 << 20 },
    { "`globs`:[],`max_files`:`1000`,`max_total_bytes`:1", 1000, 4 << 20, 1 },
    { "`globs`:[],`max_file_bytes`:4294967296", 100, INT64_C(4) << 30, INT64_C(4) << 30 },
};

TEST_ROWS(the_total_makes_room_for_one_file_unless_it_is_given, limits)
{
    DONE(collect_spec_done) struct collect_spec order = { 0 };
    read_collect(row->members, &order);
    ck_assert_int_eq(order.files, row->files);
    ck_assert_int_eq(order.file_bytes, row->file_bytes);
    ck_assert_int_eq(order.total_bytes, row->total_bytes);
    ck_assert(order.is_inline && !order.saves);
}

static const struct {
    const char *members, *message;
} bad_collects[] = {
    { "", "/collect/globs: is required" },
    { "`globs`:`*`", "/collect/globs: must be an array" },
    { "`globs`:[`../*`]", "leaves the workspace" },
    { "`globs`:[`/etc/*`]", "leaves the workspace" },
    { "`globs`:[`{a,..}/b`]", "leaves the workspace" },
    { "`globs`:[`$OUTPUT_DIR/../..`]", "leaves the workspace" },
    { "`globs`:[`[a`]", "has no end" },
    { "`globs`:[`{a,b`]", "has no end" },
    { "`globs`:[`a\\\\`]", "escapes nothing" },
    { "`globs`:[`{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}`,`c`]", "128 patterns" },
    { "`globs`:[],`max_files`:0", "/collect/max_files: must be a whole number above 0" },
    { "`globs`:[],`max_files`:1001", "max_files may be at most 1000" },
    { "`globs`:[],`max_total_bytes`:4294967297", "max_total_bytes may be at most" },
};

TEST_ROWS(a_bad_collect_is_refused, bad_collects)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_FAILS(adopt_collect(row->members, &request, &err), ERR_INVALID_REQUEST, row->message);
}
