#include "shared/unit/content.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/dependencies.h"
#include "shared/unit/project.h"

#define SOURCE_REF "/artifact_source/ref"

struct review {
    const struct json *manifest;
    const char *path;
    struct tree *files;
    struct problems *problems;
};

#define complain(review, ...) problems_add((review)->problems, (review)->path, __VA_ARGS__)

/* NULL where the manifest's own checks have something to say. */
static const char *text_at(const struct review *review, const char *pointer)
{
    const char *text = json_string(json_at(review->manifest, pointer));
    return text && !text_is_blank(text) ? text : NULL;
}

static char *working_directory(const struct review *review)
{
    const char *given = text_at(review, "/run_config/working_directory");
    char *folder = given && given[0] != '/' ? path_normalise(given) : NULL;
    return folder ? folder : string_copy(".");
}

/* Finds a package, a source, a compiled module, or a link on the way, behind which any may lie.
 * `stem` is the module's path in `folder`, without an extension. */
static bool has_module(const struct tree *files, const char *folder, const char *stem)
{
    AUTO_FREE char *path = path_join(folder, stem);
    MAP_FOR_EACH(entry, &files->entries, const struct tree_entry) {
        const char *rest = text_after(entry->path, path);
        if ((entry->kind == TREE_LINK && path_within(path, entry->path)) ||
            (entry->kind == TREE_FOLDER && text_equal(rest, "")) || text_equal(rest, ".py") ||
            text_equal(rest, ".pyc") ||
            (text_after(rest, ".") && text_equal(strrchr(rest, '.'), ".so")))
            return true;
    }
    return false;
}

/* Splits the reference as worker/sandbox/guest/native.py does. */
static void require_module(const struct review *review, const char *callable)
{
    const char *end = strrchr(callable, strchr(callable, ':') ? ':' : '.');
    const char *fallback = text_at(review, SOURCE_REF);
    AUTO_FREE char *stem = end && end > callable ? memory_copy(callable, (size_t)(end - callable))
                                                 : string_copy(fallback ? fallback : "");
    for (char *dot = stem; (dot = strchr(dot, '.'));)
        *dot = '/';
    AUTO_FREE char *folder = working_directory(review);
    if (*stem && !has_module(review->files, folder, stem) && !has_module(review->files, ".", stem))
        complain(review, "/callable_ref", "missing_native_callable",
                 "the unit has no %.200s.py; add it, or name another module", stem);
}

static void review_native(const struct review *review)
{
    const char *callable = text_at(review, "/callable_ref");
    if (!callable)
        return;
    if (strpbrk(callable, "/\\ ()") || json_text_has_nul(callable))
        complain(review, "/callable_ref", "missing_native_callable",
                 "must be MODULE:FUNCTION, such as tools.text:score for score() in tools/text.py");
    else if (!json_at(review->manifest, "/dependencies/0")) /* One of those may bring the module. */
        require_module(review, callable);
}

static void review_links(const struct review *review)
{
    AUTO_FREE char *folder = path_parent(review->path);
    MAP_FOR_EACH(entry, &review->files->entries, const struct tree_entry) {
        const char *target = buffer_text(&entry->content);
        if (entry->kind == TREE_LINK && !tree_link_stays_inside(entry->path, target))
            problems_add(review->problems, folder, "", "invalid_files",
                         "the link %.200s leads out of the unit, to %.200s; put a copy of its "
                         "target in its place",
                         entry->path, target);
    }
}

static void arrange_project(const struct review *review)
{
    const char *ref = text_at(review, "/project_archive_ref");
    AUTO_FREE char *folder = working_directory(review);
    struct error err;
    if (ref && project_unpack(review->files, ref, folder, &err) < 0)
        complain(review, "/project_archive_ref", "invalid_archive", "%s", err.message);
}

static void require_ref(const struct review *review, const char *actual, const char *what)
{
    const char *ref = text_at(review, SOURCE_REF);
    if (text_after(ref, "sha256:") && !text_equal(ref, actual))
        complain(review, SOURCE_REF, "invalid_artifact_source",
                 "does not match %s, whose digest is %s; undo the change, or update this", what,
                 actual);
}

static void review_inline(const struct review *review)
{
    const char *source = text_at(review, "/artifact_source/source");
    if (!source)
        return;
    AUTO_JSON struct json *generated = manifest_for_source("", source, NULL);
    require_ref(review, json_string(json_at(generated, SOURCE_REF)), "the source");
}

char *content_checkout_digest(const struct tree *files)
{
    AUTO_TREE struct tree checkout = { 0 };
    struct error err;
    tree_copy(&checkout, ".", files, REPOSITORY_CHECKOUT_FOLDER, NULL, &err); /* A part fits. */
    AUTO_BUFFER struct buffer pack = tree_pack(&checkout);
    return string_format("sha256:%s", digest_of(buffer_slice(&pack)).text);
}

static void review_repository(const struct review *review)
{
    AUTO_FREE char *digest = content_checkout_digest(review->files);
    require_ref(review, digest, "the folder " REPOSITORY_CHECKOUT_FOLDER);
}

void content_arrange(const struct json *manifest, const char *manifest_path, struct tree *files,
                     struct problems *problems)
{
    static void (*const by_mode[])(const struct review *) = {
        [MODE_NATIVE] = review_native,
        [MODE_PROJECT] = arrange_project,
        [MODE_INLINE] = review_inline,
        [MODE_REPOSITORY] = review_repository,
    };
    const struct review review = { manifest, manifest_path, files, problems };
    const char *name = text_at(&review, "/onboarding_mode");
    int mode = name ? text_choice(name, unit_mode_names) : -1;
    if (mode != MODE_REPOSITORY) /* A checkout is the commit, with whatever links that has. */
        review_links(&review);
    if (mode >= 0 && by_mode[mode])
        by_mode[mode](&review);
    dependencies_review(json_get(manifest, "dependencies"), files, manifest_path, problems);
}
