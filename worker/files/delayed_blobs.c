#include "worker/files/delayed_blobs.h"

#include "shared/record/files.h"
#include "worker/files/contents.h"

struct keeper {
    struct contents contents;
    int64_t keep_ms;
    struct map trees; /* Those that are kept, as a request may name one tree many times. */
};

static void keeper_done(struct keeper *keeper)
{
    contents_done(&keeper->contents);
    map_done(&keeper->trees);
}

static int keep_blob(struct keeper *keeper, const struct digest *digest, struct error *err)
{
    struct blob_store_item item = { .digest = *digest };
    return blob_store_find(&keeper->contents.blobs, &item, keeper->keep_ms, err);
}

static int keep_tree(struct keeper *keeper, const struct digest *digest, struct error *err)
{
    struct blob_store *blobs = &keeper->contents.blobs;
    if (map_get(&keeper->trees, slice_of(digest->text)))
        return 0;
    map_put(&keeper->trees, slice_of(digest->text), keeper);
    AUTO_LISTING struct listing tree = { 0 };
    if (keep_blob(keeper, digest, err) < 0 ||
        blob_store_load_listing(blobs, digest, &tree, err) < 0)
        return -1;
    return blob_store_keep_listed(blobs, &tree, keeper->keep_ms, err);
}

static int keep_file(struct keeper *keeper, const struct json *file, struct error *err)
{
    DONE(file_spec_done) struct file_spec spec = { 0 };
    struct blob_store_item item = { 0 };
    if (file_spec_read(file, &spec, err) < 0)
        return -1;
    if (spec.source == FILE_FROM_ARTIFACT)
        return blob_store_find_artifact(&keeper->contents.blobs, spec.value, spec.version,
                                        keeper->keep_ms, &item, err);
    if (spec.source != FILE_BLOB && spec.source != FILE_TREE)
        return 0;
    digest_parse(spec.value, &item.digest);
    return spec.source == FILE_TREE ? keep_tree(keeper, &item.digest, err)
                                    : keep_blob(keeper, &item.digest, err);
}

int delayed_blobs_keep(const struct transfers *transfers, const char *tenant,
                       const struct request *request, int64_t wait_ms, struct error *err)
{
    DONE(keeper_done)
    struct keeper keeper = { { transfers, .tenant = tenant },
                             .keep_ms = wait_ms + transfers->keep_ms };
    if (contents_connect(&keeper.contents, err) < 0 ||
        (*request->input_blob.text && keep_blob(&keeper, &request->input_blob, err) < 0))
        return -1;
    size_t index = 0;
    JSON_FOR_EACH(file, json_get(request->document, "files")) {
        if (keep_file(&keeper, file, err) < 0)
            return err->code == ERR_MALFORMED
                       ? error_wrap(err, ERR_INVALID_REQUEST, "/files/%zu", index)
                       : -1;
        index++;
    }
    return 0;
}
