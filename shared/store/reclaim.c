#include "shared/store/reclaim.h"

struct marking {
    struct blob_store *blob_store;
    struct map listed;
};

static void mark(struct marking *marking, const char *digest)
{
    AUTO_FREE char *member = blob_member(marking->blob_store->scope, digest);
    map_put(&marking->listed, slice_of(member), marking);
}

/* A listing that is not there yet has no files there either. */
static int mark_listing(struct marking *marking, const struct digest *digest, struct error *err)
{
    AUTO_LISTING struct listing listing = { 0 };
    if (!*digest->text)
        return 0;
    mark(marking, digest->text);
    if (blob_store_load_listing(marking->blob_store, digest, &listing, err) < 0)
        return err->code == ERR_FILES_UNAVAILABLE ? 0 : -1;
    for (size_t i = 0; i < listing.count; i++)
        if (listing.entries[i].kind == ENTRY_FILE)
            mark(marking, listing.entries[i].note);
    return 0;
}

static int mark_workspace(const struct workspace *workspace, void *context, struct error *err)
{
    struct marking *marking = context;
    marking->blob_store->scope = tenant_scope(workspace->tenant);
    if (mark_listing(marking, &workspace->listing, err) < 0)
        return -1;
    return mark_listing(marking, &workspace->pending, err);
}

int reclaim(struct blob_store *blob_store, const struct workspaces *workspaces, struct error *err)
{
    struct blob_store roaming = *blob_store; /* From one tenant to the next. */
    roaming.on_progress = NULL;
    struct marking marking = { .blob_store = &roaming };
    int64_t began_ms;
    bool has_failed = blob_store_now(blob_store, &began_ms, err) < 0 ||
                      workspaces_visit(workspaces, mark_workspace, &marking, err) < 0 ||
                      blob_store_sweep(blob_store, began_ms, &marking.listed, err) < 0;
    map_done(&marking.listed);
    return has_failed ? -1 : 0;
}

int reclaim_and_put(struct blob_store *blob_store, const struct redis_address *heads,
                    const struct blob_store_item *items, size_t count, int64_t keep_ms,
                    struct error *err)
{
    if (blob_store_put(blob_store, items, count, keep_ms, err) == 0)
        return 0;
    AUTO(redis_free) struct redis *redis = NULL;
    if (err->code != ERR_BLOB_STORE_FULL || redis_connect(heads, &redis, err) < 0 ||
        reclaim(blob_store, &(struct workspaces){ redis, blob_store->fleet }, err) < 0)
        return -1;
    return blob_store_put(blob_store, items, count, keep_ms, err);
}
