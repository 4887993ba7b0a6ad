#include "shared/unit/dependencies.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

enum origin {
    ORIGIN_DEFAULT,
    ORIGIN_INDEX,
    ORIGIN_FOLDER,
    ORIGIN_FILE, /* A wheel or an sdist, in the unit or at a URL. */
};

static bool is_url(const char *source)
{
    return text_after(source, "https://") || text_after(source, "http://");
}

static enum origin origin_of(const char *source)
{
    if (!source || !*source || strcasecmp(source, "pypi") == 0)
        return ORIGIN_DEFAULT;
    AUTO_FREE char *path = memory_copy(source, strcspn(source, "#"));
    const char *extension = strrchr(path, '.');
    if (extension &&
        text_choice(extension, (const char *const[]){ ".whl", ".gz", ".zip", NULL }) >= 0)
        return ORIGIN_FILE;
    return is_url(source) ? ORIGIN_INDEX : ORIGIN_FOLDER;
}

static bool is_made_of(const char *text, const char *punctuation)
{
    while (isalnum((unsigned char)*text) || (*text && strchr(punctuation, *text)))
        text++;
    return *text == '\0';
}

/* As pip compares names: without extras, in lower case, and with "_" for each run of "-_.". */
static char *plain_name(const char *name)
{
    struct buffer plain = { 0 };
    for (; *name && *name != '['; name++)
        if (isalnum((unsigned char)*name))
            buffer_add_char(&plain, (char)tolower((unsigned char)*name));
        else if (isalnum((unsigned char)name[1]))
            buffer_add_char(&plain, '_');
    return buffer_take_text(&plain);
}

/* Only versions of numbers and dots are judged here; pip judges the others. */
static bool versions_differ(const char *a, const char *b)
{
    if (!*a || a[strspn(a, "0123456789.")] || b[strspn(b, "0123456789.")])
        return false;
    for (char *end; *a || *b;) {
        unsigned long part = strtoul(a, &end, 10);
        a = end + (*end == '.');
        if (part != strtoul(b, &end, 10))
            return true;
        b = end + (*end == '.');
    }
    return false;
}

/* A wheel's file is named NAME-VERSION-TAGS.whl. */
static const char *find_wheel_fault(const char *name, const char *version, const char *path)
{
    AUTO_STRINGS struct strings parts = { 0 };
    strings_add_split(&parts, path_last(path), '-');
    if (!name || !text_equal(strrchr(path, '.'), ".whl") || parts.count < 3)
        return NULL;
    AUTO_FREE char *wanted = plain_name(name);
    AUTO_FREE char *found = plain_name(parts.items[0]);
    if (!text_equal(wanted, found))
        return "`source` is the wheel of another package than `name`; correct one of them";
    if (version && versions_differ(version, parts.items[1]))
        return "`source` is the wheel of another version than `version`; correct one of them";
    return NULL;
}

static const char *find_fault(const struct json *dependency, const struct tree *files,
                              const char **index)
{
    const char *name = json_get_string(dependency, "name");
    const char *version = json_get_string(dependency, "version");
    const char *source = json_get_string(dependency, "source");
    if (name && !(isalnum((unsigned char)*name) && is_made_of(name, "._-[],")))
        return "`name` must name a Python package, such as attrs; put its version in `version`";
    if (version && !is_made_of(version, ".*+!<>=~, _-"))
        return "`version` must be such as 1.4.2 or >=1.4,<2";

    enum origin origin = origin_of(source);
    if (origin == ORIGIN_INDEX && *index && !text_equal(*index, source))
        return "a second index could stand in for the first; take all packages from one";
    if (origin == ORIGIN_INDEX)
        *index = source;
    if (origin == ORIGIN_DEFAULT || is_url(source))
        return NULL;
    AUTO_FREE char *path = path_normalise(source);
    const struct tree_entry *entry = path ? tree_get(files, path) : NULL;
    if (text_equal(path, ".") ||
        (entry && (entry->kind == TREE_FOLDER) == (origin == ORIGIN_FOLDER)))
        return find_wheel_fault(name, version, source);
    return "`source` must be a wheel or a folder of wheels among the unit's files, a URL, or pypi";
}

void dependencies_review(const struct json *dependencies, const struct tree *files,
                         const char *manifest_path, struct problems *problems)
{
    const char *index = NULL;
    size_t number = 0;
    JSON_FOR_EACH(dependency, dependencies) {
        AUTO_FREE char *pointer = string_format("/dependencies/%zu", number++);
        const char *fault = find_fault(dependency, files, &index);
        if (fault)
            problems_add(problems, manifest_path, pointer, "invalid_dependency", "%s", fault);
    }
}

static char *requirement_of(const struct json *dependency)
{
    const char *name = json_get_string(dependency, "name");
    const char *version = json_get_string(dependency, "version");
    if (!version || text_is_blank(version) || text_equal(version, "*"))
        return string_copy(name);
    return string_format("%s%s%s", name, isalnum((unsigned char)*version) ? "==" : "", version);
}

/* A file is asked for by name and version too, so pip fails unless it is what they say. */
static void add_requirements(const struct json *dependency, struct strings *argv)
{
    const char *name = json_get_string(dependency, "name");
    const char *source = json_get_string(dependency, "source");
    if (origin_of(source) == ORIGIN_FILE)
        strings_add_owned(argv, is_url(source)
                                    ? string_format("%s @ %s", name, source)
                                    : string_format("./%s%s", source, strchrnul(name, '[')));
    strings_add_owned(argv, requirement_of(dependency));
}

/* pip passes over an index without TLS unless it is told that this is meant. */
static void add_index(const char *url, struct strings *argv)
{
    strings_add_owned(argv, string_format("--index-url=%s", url));
    const char *rest = text_after(url, "http://");
    if (!rest)
        return;
    AUTO_FREE char *authority = memory_copy(rest, strcspn(rest, "/"));
    const char *user_end = strrchr(authority, '@');
    strings_add_owned(argv,
                      string_format("--trusted-host=%s", user_end ? user_end + 1 : authority));
}

void dependencies_add_arguments(const struct json *dependencies, struct strings *argv)
{
    JSON_FOR_EACH(dependency, dependencies) {
        const char *source = json_get_string(dependency, "source");
        if (origin_of(source) == ORIGIN_INDEX)
            add_index(source, argv);
        else if (origin_of(source) == ORIGIN_FOLDER)
            strings_add_owned(argv, string_format("--find-links=./%s", source));
    }
    strings_add(argv, "--");
    JSON_FOR_EACH(dependency, dependencies)
        add_requirements(dependency, argv);
}
