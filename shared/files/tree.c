#include "shared/files/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/strings.h"
#include "shared/base/text.h"

#define PACK_HEADER "runfleet-tree-1\n"
#define ENTRY_LINE_BYTES_MAX 32

static void entry_free(void *value)
{
    struct tree_entry *entry = value;
    free(entry->path);
    buffer_done(&entry->content);
    free(entry);
}

const struct tree_entry *tree_get(const struct tree *tree, const char *path)
{
    return map_get(&tree->entries, slice_of(path));
}

static size_t depth_of(const char *path)
{
    size_t depth = 1;
    for (; (path = strchr(path, '/')); path++)
        depth++;
    return depth;
}

static int insert(struct tree *tree, const char *path, enum tree_kind kind, struct slice content,
                  struct error *err)
{
    const struct tree_entry *old = tree_get(tree, path);
    if (kind == TREE_FOLDER && (strcmp(path, ".") == 0 || (old && old->kind == TREE_FOLDER)))
        return 0;
    if (old && kind == TREE_FOLDER)
        return error_set(err, ERR_MALFORMED, "%s is a %s, so nothing can lie in it", path,
                         old->kind == TREE_LINK ? "link" : "file");
    if (old || strcmp(path, ".") == 0)
        return error_set(err, ERR_MALFORMED, "%s occurs twice; keep one", path);

    AUTO_FREE char *parent = path_parent(path);
    if (insert(tree, parent, TREE_FOLDER, slice_of(""), err) < 0)
        return -1;
    if (tree->entries.count == TREE_ENTRIES_MAX || content.size > TREE_BYTES_MAX - tree->bytes)
        return error_set(err, ERR_MALFORMED,
                         "with %s the files pass the limit of %d entries or %zu MiB; leave out "
                         "what the unit does not need",
                         path, TREE_ENTRIES_MAX, TREE_BYTES_MAX / MIB);

    struct tree_entry *entry = NEW(struct tree_entry);
    entry->path = string_copy(path);
    entry->kind = kind;
    buffer_add_slice(&entry->content, content);
    tree->bytes += content.size;
    map_put(&tree->entries, slice_of(path), entry);
    return 0;
}

/* `model` has the entry's kind, tick and time. */
static int add(struct tree *tree, const char *path, const struct tree_entry *model,
               struct slice content, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(path);
    if (!clean || clean[0] == '/')
        return error_set(err, ERR_MALFORMED, "%.200s lies outside the folder", path);
    if (strlen(clean) > TREE_PATH_BYTES_MAX || depth_of(clean) > TREE_DEPTH_MAX)
        return error_set(err, ERR_MALFORMED,
                         "%.200s passes the limit of %d bytes or %d levels for a path", path,
                         TREE_PATH_BYTES_MAX, TREE_DEPTH_MAX);
    if (insert(tree, clean, model->kind, content, err) < 0)
        return -1;
    if (model->kind != TREE_FOLDER) {
        struct tree_entry *entry = map_get(&tree->entries, slice_of(clean));
        entry->tick = model->tick;
        entry->modified = model->modified;
    }
    return 0;
}

int tree_add(struct tree *tree, const char *path, enum tree_kind kind, struct slice content,
             struct error *err)
{
    return add(tree, path, &(struct tree_entry){ .kind = kind }, content, err);
}

int tree_add_dated(struct tree *tree, const char *path, enum tree_kind kind, struct slice content,
                   struct timespec modified, struct error *err)
{
    return add(tree, path, &(struct tree_entry){ .kind = kind, .modified = modified }, content,
               err);
}

static int compare_ages(const void *left, const void *right)
{
    struct timespec a = (*(struct tree_entry *const *)left)->modified;
    struct timespec b = (*(struct tree_entry *const *)right)->modified;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

void tree_order_by_age(struct tree *tree)
{
    AUTO_FREE struct tree_entry **entries = memory_zeroed(tree->entries.count, sizeof(void *));
    size_t count = 0;
    MAP_FOR_EACH(entry, &tree->entries, struct tree_entry)
        if (entry->kind != TREE_FOLDER)
            entries[count++] = entry;
    qsort(entries, count, sizeof(void *), compare_ages);
    int64_t tick = 0;
    for (size_t i = 0; i < count; i++) {
        tick += i > 0 && compare_ages(&entries[i - 1], &entries[i]) != 0;
        entries[i]->tick = tick;
    }
}

void tree_remove(struct tree *tree, const char *path)
{
    const struct tree_entry *entry = tree_get(tree, path);
    if (!entry || entry->kind == TREE_FOLDER)
        return;
    tree->bytes -= entry->content.size;
    entry_free(map_remove(&tree->entries, slice_of(path)));
}

int tree_copy(struct tree *to, const char *to_folder, const struct tree *from,
              const char *from_folder, const char *skipped, struct error *err)
{
    MAP_FOR_EACH(entry, &from->entries, const struct tree_entry) {
        const char *inner =
            text_equal(from_folder, ".") ? entry->path : path_within(entry->path, from_folder);
        if (!inner || !*inner || (skipped && path_within(entry->path, skipped)))
            continue;
        AUTO_FREE char *path = path_join(to_folder, inner);
        if (!tree_get(to, path) && add(to, path, entry, buffer_slice(&entry->content), err) < 0)
            return -1;
    }
    return 0;
}

void tree_done(struct tree *tree)
{
    map_clear(&tree->entries, entry_free);
    tree->bytes = 0;
}

static void pack_entry(const struct tree_entry *entry, struct buffer *pack)
{
    buffer_printf(pack, "%c %zu %zu", entry->kind, strlen(entry->path), entry->content.size);
    if (entry->tick > 0)
        buffer_printf(pack, " %" PRId64, entry->tick);
    buffer_printf(pack, "\n%s", entry->path);
    buffer_add_slice(pack, buffer_slice(&entry->content));
}

struct buffer tree_pack(const struct tree *tree)
{
    struct buffer pack = { 0 };
    buffer_reserve(&pack, tree->bytes);
    buffer_add_text(&pack, PACK_HEADER);
    MAP_FOR_EACH(entry, &tree->entries, const struct tree_entry)
        pack_entry(entry, &pack);
    return pack;
}

int tree_pack_to(const struct tree *tree, int fd)
{
    if (fd_write_all(fd, slice_of(PACK_HEADER)) < 0)
        return -1;
    MAP_FOR_EACH(entry, &tree->entries, const struct tree_entry) {
        AUTO_BUFFER struct buffer bytes = { 0 };
        pack_entry(entry, &bytes);
        if (fd_write_all(fd, buffer_slice(&bytes)) < 0)
            return -1;
    }
    return 0;
}

/* Takes as many bytes from the front of `rest` as the text `size` says. */
static bool take(struct slice *rest, const char *size, struct slice *ret_part)
{
    int64_t count;
    if (!text_to_integer(size, &count) || count < 0 || (size_t)count > rest->size)
        return false;
    *ret_part = (struct slice){ rest->data, (size_t)count };
    *rest = slice_from(*rest, (size_t)count);
    return true;
}

static int unpack_entry(struct tree *tree, struct slice *rest, struct error *err)
{
    AUTO_STRINGS struct strings fields = { 0 };
    const char *end = memchr(rest->data, '\n', rest->size);
    if (end && end - rest->data < ENTRY_LINE_BYTES_MAX) {
        AUTO_FREE char *line = memory_copy(rest->data, (size_t)(end - rest->data));
        strings_add_split(&fields, line, ' ');
        *rest = slice_from(*rest, (size_t)(end - rest->data) + 1);
    }
    struct slice name;
    struct slice content;
    int64_t tick = 0;
    bool has_tick = fields.count == 4 && text_to_integer(fields.items[3], &tick) && tick > 0 &&
                    tick < TREE_ENTRIES_MAX;
    if ((fields.count != 3 && !has_tick) || !strchr("dfxl", fields.items[0][0]) ||
        fields.items[0][1] || !take(rest, fields.items[1], &name) ||
        !take(rest, fields.items[2], &content) || memchr(name.data, '\0', name.size))
        return error_set(err, ERR_MALFORMED, "the packed files are damaged");

    AUTO_FREE char *path = memory_copy(name.data, name.size);
    const struct tree_entry model = { .kind = (enum tree_kind)fields.items[0][0], .tick = tick };
    return add(tree, path, &model, content, err);
}

int tree_unpack(struct tree *tree, struct slice pack, struct error *err)
{
    if (!slice_starts_with(pack, PACK_HEADER))
        return error_set(err, ERR_MALFORMED,
                         "the packed files are damaged, or come from a later Runfleet");
    for (pack = slice_from(pack, strlen(PACK_HEADER)); pack.size > 0;)
        if (unpack_entry(tree, &pack, err) < 0)
            return -1;
    return 0;
}
