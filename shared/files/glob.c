#include "shared/files/glob.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

/* A byte that is not UTF-8 counts as a character. */
static uint32_t take_character(const char **text)
{
    uint32_t character = (unsigned char)**text;
    size_t size = utf8_decode((struct slice){ *text, strnlen(*text, 4) }, &character);
    *text += size > 0 ? size : 1;
    return character;
}

static uint32_t take_literal(const char **pattern)
{
    *pattern += **pattern == '\\' && (*pattern)[1];
    return take_character(pattern);
}

/* Gives what follows the class that `pattern` starts with, or NULL if that has no end. */
static const char *take_class(const char *pattern, uint32_t character, bool *ret_holds)
{
    bool is_negated = pattern[1] == '!' || pattern[1] == '^';
    bool holds = false;
    const char *first = pattern + 1 + is_negated;
    const char *at = first;
    while (*at && *at != '/' && (*at != ']' || at == first)) {
        uint32_t low = take_literal(&at);
        uint32_t high = low;
        if (at[0] == '-' && at[1] && at[1] != ']' && at[1] != '/') {
            at++;
            high = take_literal(&at);
        }
        holds |= low <= character && character <= high;
    }
    *ret_holds = holds != is_negated;
    return *at == ']' ? at + 1 : NULL;
}

/* Gives what follows the first element of `pattern` if that matches, and else NULL. */
static const char *take_element(const char *pattern, uint32_t character)
{
    bool holds = false;
    if (*pattern == '?')
        return pattern + 1;
    if (*pattern == '[')
        pattern = take_class(pattern, character, &holds);
    else if (*pattern)
        holds = take_literal(&pattern) == character;
    return holds ? pattern : NULL;
}

/* Only the last star ever needs to take more. */
static bool name_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL;
    const char *star_took = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_took = name;
            continue;
        }
        pattern = take_element(pattern, take_character(&name));
        if (pattern)
            continue;
        if (!after_star)
            return false;
        take_character(&star_took);
        pattern = after_star;
        name = star_took;
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static void split_names(const char *path, struct strings *names)
{
    for (const char *end; *path; path = end + (*end == '/')) {
        end = strchrnul(path, '/');
        strings_add_owned(names, memory_copy(path, (size_t)(end - path)));
    }
}

/* Bit i of `places` says that the first i names of the pattern can cover the path so far. */
static uint64_t skip_any_depths(const struct strings *parts, uint64_t places)
{
    for (size_t i = 0; i + 1 < parts->count; i++)
        if (places >> i & 1 && text_equal(parts->items[i], "**"))
            places |= UINT64_C(2) << i;
    return places;
}

unsigned glob_fit(const char *pattern, const char *path)
{
    AUTO_STRINGS struct strings parts = { 0 };
    AUTO_STRINGS struct strings names = { 0 };
    split_names(pattern, &parts);
    split_names(path, &names);

    uint64_t places = skip_any_depths(&parts, 1);
    for (size_t n = 0; n < names.count; n++) {
        uint64_t next = 0;
        for (size_t i = 0; i < parts.count; i++)
            if (places >> i & 1 && name_matches(parts.items[i], names.items[n]))
                next |= UINT64_C(1) << i << 1 | (uint64_t)text_equal(parts.items[i], "**") << i;
        places = skip_any_depths(&parts, next);
    }
    uint64_t end = UINT64_C(1) << parts.count;
    return (places & end ? GLOB_MATCHES : 0U) | (places & (end - 1) ? GLOB_LEADS_ON : 0U);
}

/* Gives the first of `stops` that is not escaped, in a class or in inner braces; else the end. NULL
 * means a class without an end, or a last backslash. */
static const char *find_outer(const char *at, const char *stops)
{
    bool ignored;
    for (size_t depth = 0; at && *at && (depth > 0 || !strchr(stops, *at));) {
        depth += *at == '{';
        depth -= *at == '}' && depth > 0;
        if (*at == '\\')
            at = at[1] && at[1] != '/' ? at + 2 : NULL;
        else
            at = *at == '[' ? take_class(at, 0, &ignored) : at + 1;
    }
    return at;
}

static int add_plain(const char *pattern, struct strings *patterns, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(pattern);
    if (!clean || clean[0] == '/')
        return error_set(err, ERR_MALFORMED,
                         "it leaves the workspace; give a relative pattern without \"..\"");
    AUTO_STRINGS struct strings names = { 0 };
    split_names(clean, &names);
    if (names.count > GLOB_NAMES_MAX || patterns->count >= GLOBS_MAX)
        return error_set(err, ERR_MALFORMED,
                         "the limits are %d levels, and %d patterns once braces are expanded",
                         GLOB_NAMES_MAX, GLOBS_MAX);
    strings_add_owned(patterns, TAKE(clean));
    return 0;
}

int glob_expand(const char *pattern, struct strings *patterns, struct error *err)
{
    if (strlen(pattern) > GLOB_BYTES_MAX)
        return error_set(err, ERR_MALFORMED, "it has more than %d bytes", GLOB_BYTES_MAX);
    const char *open = find_outer(pattern, "{");
    const char *close = open && *open ? find_outer(open + 1, "}") : open;
    if (!close || (*open && !*close))
        return error_set(err, ERR_MALFORMED,
                         "a [ or { has no end, or a backslash escapes nothing; write \\[, \\{ or "
                         "\\\\ for the character itself");
    if (!*open)
        return add_plain(pattern, patterns, err);

    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = find_outer(start, ",}");
        AUTO_FREE char *one = string_format("%.*s%.*s%s", (int)(open - pattern), pattern,
                                            (int)(end - start), start, close + 1);
        if (glob_expand(one, patterns, err) < 0)
            return -1;
    }
    return 0;
}
