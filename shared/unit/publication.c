#include "shared/unit/publication.h"

#include <stdio.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/crypto/signed.h"

static struct json *record_new(const struct publisher *publisher, const char *action,
                               const char *unit_id, int64_t version)
{
    AUTO_FREE char *public_key = key_public_hex(publisher->key);
    struct json *record = json_new_object();
    json_put_string(record, "schema", PUBLICATION_SCHEMA);
    json_put_string(record, "action", action);
    json_put_string(record, "fleet", publisher->fleet);
    json_put_string(record, "unit_id", unit_id);
    json_put_integer(record, "version", version);
    json_put_string(record, "time", clock_format(clock_unix_ms()).text);
    json_put_string(record, "public_key", public_key);
    return record;
}

struct buffer publication_write(const struct publisher *publisher, const struct unit *unit,
                                const struct json *manifest)
{
    AUTO_JSON struct json *record =
        record_new(publisher, "publish", unit->manifest->unit_id, unit->manifest->version);
    json_put_string(record, "content_digest", unit_content_digest(unit).text);
    json_add(record, "manifest", json_copy(manifest));
    json_add(record, "contracts", contracts_to_json(&unit->contracts));
    json_put_string(record, "files_digest", *unit->files.text ? unit->files.text : NULL);
    return signed_write(record, publisher->key);
}

struct buffer revocation_write(const struct publisher *publisher, const char *unit_id,
                               int64_t version, const char *reason)
{
    AUTO_JSON struct json *record = record_new(publisher, "revoke", unit_id, version);
    json_put_string(record, "reason", reason);
    return signed_write(record, publisher->key);
}

static int check_signature(struct slice bytes, const struct json *record,
                           const struct keyring *trusted, struct error *err)
{
    DONE(keyring_done) struct keyring own = { 0 };
    if (!trusted)
        keyring_add_hex(&own, json_get_string(record, "public_key"));
    switch (signed_check(bytes, record, trusted ? trusted : &own)) {
    case SIGNED_VALID:
        return 0;
    case SIGNED_UNKNOWN_KEY:
        return error_set(err, ERR_MALFORMED, "its key %.32s is not among those of --trust",
                         json_get_string(record, "key_id"));
    case SIGNED_INVALID:
        break;
    }
    return error_set(err, ERR_MALFORMED, "it has no valid signature");
}

int publication_read(struct slice bytes, const char *fleet, const struct keyring *trusted,
                     struct publication *publication, struct error *err)
{
    AUTO_JSON struct json *record = NULL;
    if (json_parse_record(bytes, &record, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "it is not JSON");
    if (json_has_surrogate(record))
        return error_set(err, ERR_MALFORMED, "it holds half of a surrogate pair");
    if (check_signature(bytes, record, trusted, err) < 0)
        return -1;
    if (!text_equal(json_get_string(record, "fleet"), fleet))
        return error_set(err, ERR_MALFORMED, "it was not signed for the fleet %s", fleet);

    const char *action = json_get_string(record, "action");
    struct publication read = {
        .is_revocation = text_equal(action, "revoke"),
        .unit_id = json_get_string(record, "unit_id"),
        .version = json_integer(json_get(record, "version"), 0),
        .signer = json_get_string(record, "key_id"),
        .content = json_get_string(record, "content_digest"),
    };
    if (!text_equal(json_get_string(record, "schema"), PUBLICATION_SCHEMA) || !read.unit_id ||
        read.version < 1 ||
        !(read.is_revocation || (text_equal(action, "publish") && read.content)))
        return error_set(
            err, ERR_MALFORMED,
            "it is neither a publish nor a revocation, or comes from a later Runfleet");
    read.document = TAKE(record);
    *publication = read;
    return 0;
}

void publication_done(struct publication *publication)
{
    json_free(publication->document);
    *publication = (struct publication){ 0 };
}

int publication_read_unit(const struct json *record, struct unit **ret_unit, struct error *err)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(unit_free) struct unit *unit = unit_new(json_get(record, "manifest"), "", &problems);
    if (!unit) {
        problems_to_error(&problems, ERR_MALFORMED, err);
        return -1;
    }
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const struct json *contract = json_get(json_get(record, "contracts"), side_names[side]);
        if (contracts_set(&unit->contracts, side, contract, err) < 0)
            return error_wrap(err, ERR_MALFORMED, "the %s contract", side_names[side]);
    }
    digest_parse(json_get_string(record, "files_digest"), &unit->files);
    *ret_unit = TAKE(unit);
    return 0;
}

int publication_load(const struct publication *publication, struct unit **ret_unit,
                     struct error *err)
{
    AUTO(unit_free) struct unit *unit = NULL;
    if (publication_read_unit(publication->document, &unit, err) < 0)
        return -1;
    unit->is_published = true;
    snprintf(unit->signer.text, sizeof unit->signer.text, "%s", publication->signer);

    if (!text_equal(unit_content_digest(unit).text, publication->content) ||
        !text_equal(unit->manifest->unit_id, publication->unit_id) ||
        unit->manifest->version != publication->version)
        return error_set(err, ERR_MALFORMED, "its record contradicts itself");
    *ret_unit = TAKE(unit);
    return 0;
}
