/* Trees from archives. */
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/tree.h"
#include "shared/format/archive.h"

struct placing {
    struct tree *tree;
    const char *folder;
    enum link_rule links;
};

/* A ".." that follows a name may climb out of wherever a link of that name leads. */
bool tree_link_stays_inside(const char *path, const char *target)
{
    AUTO_FREE char *folder = path_parent(path);
    for (const char *rest; (rest = text_after(target, "..")) && (*rest == '/' || !*rest);) {
        if (text_equal(folder, "."))
            return false;
        AUTO_FREE char *below = folder;
        folder = path_parent(below);
        target = rest + strspn(rest, "/");
    }
    AUTO_FREE char *clean = path_normalise(target);
    return clean && clean[0] != '/';
}

static int place_member(const struct archive_member *member, void *context, struct error *err)
{
    const struct placing *placing = context;
    if (member->kind == MEMBER_LINK && placing->links == LINKS_STAY_INSIDE &&
        !tree_link_stays_inside(member->path, member->content.data))
        return error_set(err, ERR_MALFORMED,
                         "the link %.200s leads out of the archive, to %.200s; remove it",
                         member->path, member->content.data);

    static const enum tree_kind kinds[] = {
        [MEMBER_FILE] = TREE_FILE,
        [MEMBER_FOLDER] = TREE_FOLDER,
        [MEMBER_LINK] = TREE_LINK,
    };
    AUTO_FREE char *path = path_join(placing->folder, member->path);
    return tree_add_dated(placing->tree, path,
                          member->executable ? TREE_PROGRAM : kinds[member->kind], member->content,
                          member->modified, err);
}

int tree_add_archive(struct tree *tree, const char *folder, struct slice archive,
                     enum link_rule links, struct error *err)
{
    static const struct archive_limits limits = { TREE_BYTES_MAX, TREE_ENTRIES_MAX };
    struct placing placing = { tree, folder, links };
    if (archive_unpack(archive, &limits, place_member, &placing, err) < 0)
        return -1;
    tree_order_by_age(tree);
    return 0;
}
