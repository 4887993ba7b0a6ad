#include "shared/store/blob.h"

#include "shared/base/text.h"

/* How long what an interrupted upload left behind stays. */
#define PARTIAL_SECONDS "600"

struct slice blob_chunk(struct slice content, size_t index)
{
    size_t start = index * BLOB_CHUNK_BYTES;
    struct slice rest = slice_from(content, start < content.size ? start : content.size);
    return (struct slice){ rest.data, rest.size < BLOB_CHUNK_BYTES ? rest.size : BLOB_CHUNK_BYTES };
}

static int store_field(struct redis *redis, const char *key, const char *field, struct slice value,
                       struct error *err)
{
    redis_queue(redis, REDIS_COMMAND(slice_of("HSET"), slice_of(key), slice_of(field), value));
    redis_queue(redis, REDIS_WORDS("EXPIRE", key, PARTIAL_SECONDS));
    return redis_await_all(redis, 2, err);
}

int blob_upload(struct redis *redis, const char *key, struct slice content, struct error *err)
{
    AUTO_FREE char *partial = blob_partial_key(key, token_new().text);
    int status = store_field(redis, partial, "version", slice_of(BLOB_VERSION), err);
    for (size_t i = 0; status == 0 && blob_chunk(content, i).size > 0; i++) {
        AUTO_FREE char *field = string_format("%zu", i);
        status = store_field(redis, partial, field, blob_chunk(content, i), err);
    }
    if (status < 0) {
        /* A Redis that has just run full needs the room for receipts. */
        if (err->code != ERR_UNREACHABLE)
            redis_call(redis, REDIS_WORDS("UNLINK", partial), NULL, &(struct error){ 0 });
        return -1;
    }
    redis_queue(redis, REDIS_WORDS("RENAME", partial, key));
    redis_queue(redis, REDIS_WORDS("PERSIST", key));
    return redis_await_all(redis, 2, err);
}

int blob_fetch(struct redis *redis, const char *key, const struct digest *digest, size_t limit,
               struct buffer *ret_content, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply type = { 0 };
    if (redis_call(redis, REDIS_WORDS("TYPE", key), &type, err) < 0)
        return -1;
    if (!text_equal(redis_reply_text(&type, 0), "hash"))
        return error_set(err, ERR_FILES_UNAVAILABLE, "Redis has no blob %s", key);

    AUTO_BUFFER struct buffer content = { 0 };
    for (size_t i = 0; content.size == i * BLOB_CHUNK_BYTES && content.size <= limit; i++) {
        AUTO_FREE char *field = string_format("%zu", i);
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_call(redis, REDIS_WORDS("HGET", key, field), &reply, err) < 0)
            return -1;
        if (reply.count == 1)
            buffer_add_slice(&content, buffer_slice(&reply.items[0]));
    }
    if (!text_equal(digest_of(buffer_slice(&content)).text, digest->text))
        return error_set(err, ERR_FILES_UNAVAILABLE, "%s in Redis does not match its digest", key);
    *ret_content = buffer_take(&content);
    return 0;
}
