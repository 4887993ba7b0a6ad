#include "shared/audit/chain.h"

#include "shared/base/clock.h"
#include "shared/crypto/signed.h"

const char *const audit_event_names[] = {
    "started",
    "released",
    "interrupted",
    "retrying",
    "delayed",
    "finished",
    "built",
    "worker_started",
    "worker_stopped",
    "config_reloaded",
    "reload_refused",
    "offsets_expired",
    "delivery_refused",
    "chain_restarted",
    "published",
    "revoked",
    "receipt_resolved",
    "resolution_void",
    "receipts_reset",
    "receipts_rebuilt",
    "receipts_mended",
    "redriven",
    "rerun_requested",
    "cancel_requested",
    "paused",
    "resumed",
    "workspace_created",
    "workspace_deleted",
    "command_ended",
    "schedule_changed",
    "tick_fired",
    "ticks_skipped",
    "seal",
    NULL,
};

struct chain chain_new(void)
{
    return (struct chain){ .id = token_new() };
}

struct json *audit_event_new(const char *name, int64_t unix_ms)
{
    struct json *event = json_new_object();
    json_add(event, "event", json_new_string(name));
    json_add(event, "time", json_new_string(clock_format(unix_ms).text));
    return event;
}

static struct json *next_link(const struct chain *chain)
{
    struct json *link = json_new_object();
    json_add(link, "schema", json_new_string(AUDIT_SCHEMA));
    json_add(link, "chain", json_new_string(chain->id.text));
    json_add(link, "seq", json_new_integer(chain->length));
    json_add(link, "prev", chain->length > 0 ? json_new_string(chain->head.text) : NULL);
    return link;
}

static struct buffer extend(struct chain *chain, struct buffer record)
{
    chain->head = digest_of(buffer_slice(&record));
    chain->length++;
    return record;
}

struct buffer chain_add(struct chain *chain, struct slice event)
{
    AUTO_JSON struct json *link = next_link(chain);
    struct buffer record = { 0 };
    json_write(&record, link, JSON_COMPACT);
    record.data[record.size - 1] = ','; /* Two objects become one. */
    buffer_add_slice(&record, slice_from(event, 1));
    return extend(chain, record);
}

struct buffer chain_seal(struct chain *chain, const struct key *key, int64_t unix_ms)
{
    AUTO_JSON struct json *seal = next_link(chain);
    json_add(seal, "event", json_new_string("seal"));
    json_add(seal, "time", json_new_string(clock_format(unix_ms).text));
    return extend(chain, signed_write(seal, key));
}

struct json *chain_describe(const struct chain *chain)
{
    struct json *point = json_new_object();
    json_put_string(point, "chain", chain->id.text);
    json_put_integer(point, "length", chain->length);
    json_put_string(point, "head", chain->length > 0 ? chain->head.text : NULL);
    return point;
}
