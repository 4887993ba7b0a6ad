#include "shared/unit/dependencies.h"

#include <ctype.h>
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
        return NULL;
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
    const char *source = json_get_string(dependency, "source");
    if (origin_of(source) == ORIGIN_FILE)
        return is_url(source) ? string_format("%s @ %s", name, source)
                              : string_format("./%s%s", source, strchrnul(name, '['));
    if (!version || text_is_blank(version) || text_equal(version, "*"))
        return string_copy(name);
    return string_format("%s%s%s", name, isalnum((unsigned char)*version) ? "==" : "", version);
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
        strings_add_owned(argv, requirement_of(dependency));
}
