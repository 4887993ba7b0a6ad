#include "shared/unit/project.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

/* So that archive://report finds report.tar.gz. */
static const char *const suffixes[] = {
    "", ".tar.gz", ".tgz", ".tar", ".tar.xz", ".tar.bz2", ".tar.zst", ".zip",
};

static const struct tree_entry *find_source(const struct tree *files, const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
        AUTO_FREE char *path = string_format("%s%s", name, suffixes[i]);
        const struct tree_entry *entry = tree_get(files, path);
        if (entry && entry->kind != TREE_LINK)
            return entry;
    }
    return NULL;
}

static int place(struct tree *placed, const struct tree *files, const char *ref,
                 const char *working_directory, struct error *err)
{
    const char *scheme_end = strstr(ref, "://");
    AUTO_FREE char *name = path_normalise(scheme_end ? scheme_end + strlen("://") : ref);
    if (text_equal(name, "."))
        return tree_copy(placed, working_directory, files, ".", NULL, err);
    const struct tree_entry *source = name ? find_source(files, name) : NULL;
    if (!source)
        return error_set(err, ERR_MALFORMED,
                         "\"%.200s\" is not among the unit's files; name a tar, a zip or a folder "
                         "in the unit, or \".\" for the unit's own folder",
                         ref);

    if (source->kind == TREE_FOLDER
            ? tree_copy(placed, working_directory, files, source->path, NULL, err) < 0
            : tree_add_archive(placed, working_directory, buffer_slice(&source->content),
                               LINKS_STAY_INSIDE, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "%.200s", source->path);
    return tree_copy(placed, ".", files, ".", source->path, err);
}

int project_unpack(struct tree *files, const char *ref, const char *working_directory,
                   struct error *err)
{
    AUTO_TREE struct tree placed = { 0 };
    if (place(&placed, files, ref, working_directory, err) < 0)
        return -1;
    tree_done(files);
    *files = placed;
    placed = (struct tree){ 0 };
    return 0;
}
