#include "shared/store/receipt/bookmark.h"

#include "shared/base/embed.h"
#include "shared/base/text.h"

/* A mender that dies holds the others up for so long. */
#define MEND_LEASE_MS "10000"
#define WORDS_BEFORE_ACTION 5
#define ACTION_WORDS 5

EMBED_TEXT(continuity_script, "shared/store/receipt/continuity.lua");
EMBED_TEXT(bookmark_script, "shared/store/receipt/bookmark.lua");

/* With that first line, a Redis that cannot take writes refuses the script before it begins. */
char *bookmark_script_with(const char *body)
{
    return string_format("#!lua\n%s%s", continuity_script, body);
}

#define ACTION(...) ((const char *const[ACTION_WORDS]){ __VA_ARGS__ })

static int call(const struct epoch_homes *homes, const char *const action[static ACTION_WORDS],
                struct redis_reply *ret_reply, struct error *err)
{
    AUTO_FREE char *script = bookmark_script_with(bookmark_script);
    AUTO_FREE char *epoch = epoch_key(homes->fleet);
    AUTO_FREE char *key = bookmark_key(homes->fleet);
    struct slice command[WORDS_BEFORE_ACTION + ACTION_WORDS] = {
        slice_of("EVAL"), slice_of(script), slice_of("2"), slice_of(epoch), slice_of(key),
    };
    for (size_t i = 0; i < ACTION_WORDS; i++)
        command[WORDS_BEFORE_ACTION + i] = slice_of(action[i]);
    return redis_call(homes->redis, command, ARRAY_LENGTH(command), ret_reply, err);
}

int bookmark_look(const struct epoch_homes *homes, const struct bookmark_terms *terms,
                  struct bookmark_state *ret_state, struct error *err)
{
    const struct digits seen = text_of_integer(terms->starts_seen);
    const struct digits interval = text_of_integer(terms->interval_ms);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(homes, ACTION("look", seen.text, interval.text), &reply, err) < 0)
        return -1;
    *ret_state = (struct bookmark_state){
        .is_continuous = text_equal(redis_reply_text(&reply, 0), "continuous"),
        .is_due = redis_reply_integer(&reply, 1) != 0,
        .was_mended = redis_reply_integer(&reply, 2) != 0,
        .starts = redis_reply_integer(&reply, 4),
    };
    if (*redis_reply_text(&reply, 3))
        error_record(&ret_state->trouble, ERR_MALFORMED, 0, "%s", redis_reply_text(&reply, 3));
    return 0;
}

int bookmark_greet(const struct epoch_homes *homes, const struct key *key, bool is_new_connection,
                   struct error *err)
{
    AUTO_FREE char *hex = key_public_hex(key);
    return call(homes, ACTION("greet", key_id(key), hex, is_new_connection ? "1" : "0"), NULL, err);
}

int bookmark_read_keys(const struct epoch_homes *homes, struct keyring *keys, struct error *err)
{
    AUTO_FREE char *key = bookmark_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply fields = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("HGETALL", key), &fields, err) < 0)
        return -1;
    for (size_t i = 0; i < fields.count; i += 2)
        if (text_after(redis_reply_text(&fields, i), "key:"))
            keyring_add_hex(keys, redis_reply_text(&fields, i + 1));
    return 0;
}

int bookmark_read_offsets(const struct epoch_homes *homes, struct json **ret_offsets,
                          struct error *err)
{
    AUTO_FREE char *key = bookmark_key(homes->fleet);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("HGET", key, "offsets"), &reply, err) < 0)
        return -1;
    json_parse(slice_of(redis_reply_text(&reply, 0)), ret_offsets, &(struct error){ 0 });
    return 0;
}

int bookmark_doubt(const struct epoch_homes *homes, struct error *err)
{
    return call(homes, ACTION("doubt"), NULL, err);
}

int bookmark_begin(const struct epoch_homes *homes, const struct json *ends, struct epoch *epoch,
                   struct error *err)
{
    AUTO_FREE char *offsets = json_print(ends, JSON_COMPACT);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(homes, ACTION("begin", epoch->text, offsets), &reply, err) < 0)
        return -1;
    *epoch = epoch_of(redis_reply_text(&reply, 0));
    return 0;
}

int bookmark_move(const struct epoch_homes *homes, const struct bookmark_terms *terms,
                  const struct json *ends, struct error *err)
{
    const struct digits seen = text_of_integer(terms->starts_seen);
    const struct digits interval = text_of_integer(terms->interval_ms);
    AUTO_FREE char *offsets = json_print(ends, JSON_COMPACT);
    return call(homes, ACTION("move", terms->epoch.text, seen.text, interval.text, offsets), NULL,
                err);
}

int bookmark_lock(const struct epoch_homes *homes, const struct epoch *seen,
                  struct mend_lease *lease, struct error *err)
{
    const char *is_operator = lease->is_operator ? "1" : "0";
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    lease->mender = token_new();
    if (call(homes, ACTION("lock", lease->mender.text, MEND_LEASE_MS, seen->text, is_operator),
             &reply, err) < 0)
        return -1;
    json_parse(slice_of(redis_reply_text(&reply, 1)), &lease->offsets, &(struct error){ 0 });
    return redis_reply_integer(&reply, 0) != 0;
}

static int call_as_mender(const struct epoch_homes *homes,
                          const char *const action[static ACTION_WORDS], struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(homes, action, &reply, err) < 0)
        return -1;
    if (redis_reply_integer(&reply, 0) == 0)
        return error_set(err, ERR_SYSTEM,
                         "somebody else has begun to mend Redis at %s, or it has lost data again",
                         redis_label(homes->redis));
    return 0;
}

int bookmark_renew(const struct epoch_homes *homes, const struct mend_lease *lease,
                   struct error *err)
{
    return call_as_mender(homes, ACTION("renew", lease->mender.text, MEND_LEASE_MS), err);
}

int bookmark_finish(const struct epoch_homes *homes, const struct mend_lease *lease,
                    const struct epoch *next, const struct json *ends, struct error *err)
{
    AUTO_FREE char *offsets = json_print(ends, JSON_COMPACT);
    const char *is_operator = lease->is_operator ? "1" : "0";
    return call_as_mender(
        homes, ACTION("finish", lease->mender.text, next->text, offsets, is_operator), err);
}

void bookmark_unlock(const struct epoch_homes *homes, const struct mend_lease *lease,
                     const char *trouble)
{
    if (redis_is_ready(homes->redis))
        call_as_mender(homes, ACTION("fail", lease->mender.text, trouble), &(struct error){ 0 });
}
