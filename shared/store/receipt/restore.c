#include "shared/store/receipt/restore.h"

#include <stdlib.h>

#include "shared/base/embed.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/store/keys.h"

#define WRITES_PER_BATCH 64
#define COMMON_WORDS 6
#define RECEIPT_WORDS 13

EMBED_TEXT(restore_script, "shared/store/receipt/restore.lua");

struct write {
    struct link link;
    struct json *receipt; /* NULL for a result. */
    bool needs_receipt;
};

static void write_free(struct write *write)
{
    if (write)
        json_free(write->receipt);
    free(write);
}
DEFINE_AUTO(struct write *, write_free)

void restorer_done(struct restorer *restorer)
{
    while (restorer->unconfirmed.first)
        write_free(LIST_POP(&restorer->unconfirmed, struct write, link));
    map_done(&restorer->workspaces);
    free(TAKE(restorer->script_sha));
}

/* A workspace's head is stored together with the receipt, and the trail does not hold its files. */
static void warn_of_workspace(struct restorer *restorer, const struct json *receipt)
{
    const char *name = json_get_string(receipt, "workspace");
    if (!name)
        return;
    AUTO_FREE char *label = string_format("\"%s\" of the tenant %s", name,
                                          json_string(json_at(receipt, "/result/tenant")));
    if (!map_put(&restorer->workspaces, slice_of(label), restorer))
        log_warning("Redis has lost a run on the workspace %s, and with it what that run changed",
                    label);
}

static void count_receipt(struct restorer *restorer, const struct json *receipt, const char *answer)
{
    const char *state = json_get_string(receipt, "state");
    restorer->completed += text_equal(state, "completed");
    restorer->ambiguous += text_equal(state, "ambiguous");
    restorer->permitted += text_equal(state, "permitted");
    if (text_equal(answer, "kept"))
        return;
    if (text_equal(answer, "written")) {
        restorer->restored++;
        warn_of_workspace(restorer, receipt);
    }
    restorer->without_output += json_is_true(json_at(receipt, "/result/receipt/output_lost"));

    int64_t finished_ms = json_integer(json_get(receipt, "finished_ms"), 0);
    int64_t *since_ms = &restorer->results_wanted_since_ms;
    if (finished_ms > 0 && (*since_ms == 0 || finished_ms < *since_ms))
        *since_ms = finished_ms;
}

int restorer_flush(struct restorer *restorer, struct error *err)
{
    while (restorer->unconfirmed.first) {
        AUTO(write_free) struct write *write = LIST_POP(&restorer->unconfirmed, struct write, link);
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_await(restorer->homes->redis, &reply, err) < 0)
            return -1;
        const char *answer = redis_reply_text(&reply, 0);
        if (write->receipt)
            count_receipt(restorer, write->receipt, answer);
        restorer->without_output -= text_equal(answer, "has_output");
        restorer->results_without_receipt += write->needs_receipt && text_equal(answer, "absent");
    }
    return bookmark_renew(restorer->homes, restorer->lease, err);
}

static int load_script(struct restorer *restorer, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    if (redis_call(restorer->homes->redis, REDIS_WORDS("SCRIPT", "LOAD", restore_script), &sha,
                   err) < 0)
        return -1;
    restorer->script_sha = string_copy(redis_reply_text(&sha, 0));
    return 0;
}

/* Owns the receipt in `details`. */
static int queue(struct restorer *restorer, const char *operation_key, const struct slice *words,
                 size_t count, struct write details, struct error *err)
{
    AUTO(write_free) struct write *write = NEW(struct write);
    *write = details;
    if (!restorer->script_sha && load_script(restorer, err) < 0)
        return -1;

    AUTO_FREE char *bookmark = bookmark_key(restorer->homes->fleet);
    AUTO_FREE char *key = receipt_key(restorer->homes->fleet, operation_key);
    struct slice command[COMMON_WORDS + RECEIPT_WORDS] = {
        slice_of("EVALSHA"), slice_of(restorer->script_sha),
        slice_of("2"),       slice_of(bookmark),
        slice_of(key),       slice_of(restorer->lease->mender.text),
    };
    for (size_t i = 0; i < count; i++)
        command[COMMON_WORDS + i] = words[i];
    redis_queue(restorer->homes->redis, command, COMMON_WORDS + count);
    list_append(&restorer->unconfirmed, &TAKE(write)->link);
    return restorer->unconfirmed.count < WRITES_PER_BATCH ? 0 : restorer_flush(restorer, err);
}

static struct slice field(const struct json *receipt, const char *key)
{
    return slice_of(json_text(json_get(receipt, key)));
}

int restorer_add_receipt(struct restorer *restorer, struct json *receipt, struct error *err)
{
    const struct json *result = json_get(receipt, "result");
    AUTO_FREE char *result_text = result ? json_print(result, JSON_COMPACT) : NULL;
    AUTO_FREE char *about = json_print(json_get(receipt, "about"), JSON_COMPACT);
    const char *claim = json_get_string(receipt, "claim");
    const struct digits lease = text_of_integer(restorer->run_lease_ms);
    const struct slice words[RECEIPT_WORDS] = {
        slice_of("receipt"),
        json_is_true(json_get(receipt, "may_be_running")) ? slice_of("started")
                                                          : field(receipt, "state"),
        field(receipt, "starts"),
        slice_of(claim ? claim : "rebuilt"),
        field(receipt, "run_id"),
        field(receipt, "request_hash"),
        slice_of(about),
        slice_of(result_text),
        field(receipt, "result_digest"),
        slice_of(json_is_true(json_get(receipt, "overrules")) ? "1" : "0"),
        field(receipt, "updated_ms"),
        field(receipt, "expires_ms"),
        slice_of(lease.text),
    };
    return queue(restorer, json_get_string(receipt, "operation_key"), words, RECEIPT_WORDS,
                 (struct write){ .receipt = receipt }, err);
}

int restorer_add_result(struct restorer *restorer, const struct kafka_record *record,
                        struct error *err)
{
    AUTO_JSON struct json *result = NULL;
    struct digest operation_key;
    if (json_parse_record(record->value, &result, &(struct error){ 0 }) < 0 ||
        !digest_parse(json_string(json_at(result, "/receipt/operation_key")), &operation_key))
        return 0;
    const struct digest digest = digest_of(record->value);
    const struct slice words[] = { slice_of("result"), slice_of(digest.text), record->value };
    const struct write details = { .needs_receipt =
                                       record->timestamp_ms >= restorer->checks_results_since_ms };
    return queue(restorer, operation_key.text, words, ARRAY_LENGTH(words), details, err);
}
