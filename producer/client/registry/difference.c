#include "producer/client/registry/difference.h"

#include "shared/base/text.h"
#include "shared/files/tree.h"

#define NAMED_MAX 4

struct comparison {
    const struct tree *other;
    bool is_ours; /* The tree that is visited. */
    struct strings *found;
};

static void compare_entry(void *value, void *context)
{
    const struct tree_entry *entry = value;
    const struct comparison *comparison = context;
    const struct tree_entry *twin = tree_get(comparison->other, entry->path);
    const char *how = NULL;
    if (!twin)
        how = comparison->is_ours ? "is new" : "is gone";
    else if (!slice_equal(buffer_slice(&entry->content), buffer_slice(&twin->content)))
        how = "has changed";
    else if (entry->kind != twin->kind)
        how = "has another mode";
    if (how && (!twin || comparison->is_ours))
        strings_add_owned(comparison->found, string_format("%.60s %s", entry->path, how));
}

static void compare_files(const struct unit *published, struct slice published_pack,
                          struct slice our_pack, struct strings *found)
{
    AUTO_TREE struct tree theirs = { 0 };
    AUTO_TREE struct tree ours = { 0 };
    struct error err;
    size_t before = found->count;
    bool are_known = (!*published->files.text || tree_unpack(&theirs, published_pack, &err) == 0) &&
                     (our_pack.size == 0 || tree_unpack(&ours, our_pack, &err) == 0);
    if (are_known) {
        map_visit(&ours.entries, compare_entry, &(struct comparison){ &theirs, true, found });
        map_visit(&theirs.entries, compare_entry, &(struct comparison){ &ours, false, found });
    }
    if (found->count == before)
        strings_add(found, are_known ? "the archive's order of age differs" : "the files differ");
}

static bool differ(const struct json *a, const struct json *b)
{
    return a && b ? !text_equal(digest_of_json(a).text, digest_of_json(b).text) : a != b;
}

char *difference_describe(const struct unit *published, struct slice published_pack,
                          const struct unit *ours, struct slice our_pack)
{
    AUTO_STRINGS struct strings found = { 0 };
    JSON_FOR_EACH(field, ours->manifest->document)
        if (differ(field, json_get(published->manifest->document, json_key(field))))
            strings_add_owned(&found, string_format("`%s` has changed", json_key(field)));
    if (published->manifest->states_side_effect != ours->manifest->states_side_effect)
        strings_add(&found, "only one states `side_effect`");
    if (!text_equal(published->files.text, ours->files.text))
        compare_files(published, published_pack, our_pack, &found);

    struct buffer text = { 0 };
    for (size_t i = 0; i < found.count && i < NAMED_MAX; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", found.items[i]);
    if (found.count > NAMED_MAX)
        buffer_printf(&text, ", and %zu more", found.count - NAMED_MAX);
    if (found.count == 0)
        buffer_add_text(&text, "a contract has changed");
    return buffer_take_text(&text);
}
