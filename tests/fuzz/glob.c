/* The input is a pattern and a path, a line each. A walk that enters only the folders that lead on
 * finds every match, and where the syntax is the same the C library agrees. */
#include "shared/files/glob.h"

#include <fnmatch.h>
#include <string.h>

#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

static bool is_plain(const char *text)
{
    return text[strspn(text, "abcdefghijklmnopqrstuvwxyz./*?")] == '\0' && !strstr(text, "**");
}

static void try_path(const char *pattern, const char *path)
{
    bool matches = glob_fit(pattern, path) & GLOB_MATCHES;
    if (is_plain(pattern) && is_plain(path))
        REQUIRE(matches == (fnmatch(pattern, path, FNM_PATHNAME) == 0));
    for (const char *slash = path; matches && (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *folder = memory_copy(path, (size_t)(slash - path));
        REQUIRE(glob_fit(pattern, folder) & GLOB_LEADS_ON);
    }
}

void fuzz(struct slice input)
{
    struct slice first = fuzz_take_line(&input);
    struct slice second = utf8_prefix(fuzz_take_line(&input), 128);
    AUTO_FREE char *pattern = memory_copy(first.data, first.size);
    AUTO_FREE char *path = memory_copy(second.data, second.size);
    AUTO_STRINGS struct strings patterns = { 0 };
    struct error err = { 0 };
    if (!fuzz_accepted(glob_expand(pattern, &patterns, &err), &err, ERR_MALFORMED))
        return;

    REQUIRE(patterns.count > 0 && patterns.count <= GLOBS_MAX);
    for (size_t i = 0; i < patterns.count; i++) {
        REQUIRE(fuzz_path_stays_inside(patterns.items[i]) || text_equal(patterns.items[i], "."));
        if (fuzz_path_stays_inside(path))
            try_path(patterns.items[i], path);
    }
}
