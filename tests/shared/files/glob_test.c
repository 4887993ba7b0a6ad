#include "shared/files/glob.h"

#include <fnmatch.h>
#include <string.h>

#include "shared/base/buffer.h"
#include "tests/support/test.h"

#define BOTH (GLOB_MATCHES | GLOB_LEADS_ON)

static const struct {
    const char *pattern, *path;
    unsigned fit;
} fits[] = {
    { "*.c", "a.c", GLOB_MATCHES },
    { "*.c", ".hidden.c", GLOB_MATCHES },
    { "*.c", "src/a.c", 0 },
    { "src/*.c", "src", GLOB_LEADS_ON },
    { "**", "a/b/c", BOTH },
    { "**/*.c", "a.c", BOTH },
    { "**/*.c", "a/b", GLOB_LEADS_ON },
    { "out/**", "out", GLOB_LEADS_ON },
    { "out/**", "other/a", 0 },
    { "a/**/**/b", "a/b", BOTH },
    { "a**b", "a/b", 0 },
    { "?", "é", GLOB_MATCHES },
    { "?", "\xff", GLOB_MATCHES },
    { "[à-ü]", "é", GLOB_MATCHES },
    { "[!a]", "a", 0 },
    { "[^a]", "b", GLOB_MATCHES },
    { "[]]", "]", GLOB_MATCHES },
    { "[a-]", "-", GLOB_MATCHES },
    { "\\*", "*", GLOB_MATCHES },
    { "\\*", "a", 0 },
};

TEST_ROWS(a_pattern_matches_a_path_or_leads_on_through_it, fits)
{
    ck_assert_uint_eq(glob_fit(row->pattern, row->path), row->fit);
}

static const char *const expansions[][2] = {
    { "./a//b/", "a/b" },          { "{a,b}.{c,h}", "a.c a.h b.c b.h" },
    { "x{,y{1,2}}", "x xy1 xy2" }, { "{a/b,c}/d", "a/b/d c/d" },
    { "\\{a,b}", "\\{a,b}" },      { "{[,}],b}", "[,}] b" },
};

TEST_ROWS(braces_are_expanded, expansions)
{
    AUTO_STRINGS struct strings patterns = { 0 };
    struct error err;
    ASSERT_OK(glob_expand((*row)[0], &patterns, &err));
    AUTO_FREE char *joined = strings_join(&patterns, " ");
    ck_assert_str_eq(joined, (*row)[1]);
}

static const char *const refusals[][2] = {
    { "../a", "leaves" },
    { "/a", "leaves" },
    { "{a,..}/b", "leaves" },
    { ".{.,}", "leaves" },
    { "[a", "has no end" },
    { "[a/b]", "has no end" },
    { "{a", "has no end" },
    { "a\\", "escapes nothing" },
    { "{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}", "the limits are" },
};

TEST_ROWS(a_bad_pattern_is_refused, refusals)
{
    AUTO_STRINGS struct strings patterns = { 0 };
    struct error err;
    ASSERT_FAILS(glob_expand((*row)[0], &patterns, &err), ERR_MALFORMED, (*row)[1]);
}

TEST(many_stars_take_no_time)
{
    AUTO_BUFFER struct buffer pattern = { 0 };
    AUTO_BUFFER struct buffer path = { 0 };
    for (size_t i = 0; i < GLOB_NAMES_MAX / 2; i++) {
        buffer_add_text(&pattern, "**/*a*a*a*a*a*/");
        buffer_add_text(&path, "aaaaaaaaaaaaaaaaaaaaaaaa/aaaaaaaaaaaaaaaaaaaaaaaa/");
    }
    buffer_add_text(&pattern, "b");
    buffer_add_text(&path, "c");
    ck_assert_uint_eq(glob_fit(buffer_text(&pattern), buffer_text(&path)), GLOB_LEADS_ON);
}

static void add_random(struct buffer *out, uint64_t *seed, const char *const *parts, size_t count)
{
    for (size_t names = 1 + test_random(seed, 3); names > 0; names--) {
        for (size_t size = 1 + test_random(seed, 3); size > 0; size--)
            buffer_add_text(out, parts[test_random(seed, count)]);
        buffer_add_text(out, names > 1 ? "/" : "");
    }
}

TEST(without_any_depth_it_agrees_with_fnmatch)
{
    static const char *const elements[] = {
        "a", "b", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*"
    };
    static const char *const letters[] = { "a", "b", "c", "*" };
    uint64_t seed = 7;
    size_t matches = 0;
    for (size_t i = 0; i < 20000; i++) {
        AUTO_BUFFER struct buffer pattern = { 0 };
        AUTO_BUFFER struct buffer path = { 0 };
        add_random(&pattern, &seed, elements, ARRAY_LENGTH(elements));
        add_random(&path, &seed, letters, ARRAY_LENGTH(letters));
        if (strstr(buffer_text(&pattern), "**"))
            continue;
        bool expected = fnmatch(buffer_text(&pattern), buffer_text(&path), FNM_PATHNAME) == 0;
        if (expected != (glob_fit(buffer_text(&pattern), buffer_text(&path)) & GLOB_MATCHES))
            ck_abort_msg("%s and %s", buffer_text(&pattern), buffer_text(&path));
        matches += expected;
    }
    ck_assert_uint_gt(matches, 200);
}
