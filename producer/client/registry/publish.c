#include "producer/client/registry/publish.h"

#include <inttypes.h>
#include <string.h>

#include "producer/client/audit/writer.h"
#include "producer/client/registry/difference.h"
#include "shared/base/text.h"
#include "shared/files/tree.h"
#include "shared/store/blob.h"

#define KEY_LINE_BYTES 64

static struct json *describe(const struct registry_client *registry, const char *unit_id,
                             int64_t version, const char *state, const char *digest)
{
    struct json *row = json_new_object();
    json_put_string(row, "unit_id", unit_id);
    json_put_integer(row, "version", version);
    json_put_string(row, "state", state);
    json_put_string(row, "signer", key_id(registry->key));
    json_put_string(row, "digest", digest);
    return row;
}

static int check_version_is_ours(const struct registry_client *registry, const struct unit *unit,
                                 struct error *err)
{
    const char *id = unit->manifest->unit_id;
    int64_t version = unit->manifest->version;
    const char *how = unit->manifest->mode == MODE_REPOSITORY ? "--unit-version" : "`version`";
    const struct publication *first = registry_client_first_binding(registry, id, version, false);
    if (registry_client_first_binding(registry, id, version, true))
        return error_set(err, ERR_UNIT_REVOKED,
                         "%s@%" PRId64 " is revoked, and that is final; raise %s", id, version,
                         how);
    if (first && !text_equal(first->content, unit_content_digest(unit).text))
        return error_set(err, ERR_MALFORMED,
                         "%s@%" PRId64 " is published already, with other content; raise %s", id,
                         version, how);
    return 0;
}

/* Anybody can make a key, so without --trust another's record may be a colleague's or a forgery. */
static void warn_of_rivals(const struct registry_client *registry, const struct unit *unit)
{
    const char *id = unit->manifest->unit_id;
    int64_t version = unit->manifest->version;
    const struct publication *rival = releases_first(&registry->releases, id, version, true, NULL);
    if (!rival)
        rival = releases_first(&registry->releases, id, version, false, NULL);
    if (rival && !text_equal(rival->content, unit_content_digest(unit).text))
        fleet_notice(registry->fleet, NOTICE_WARNING,
                     "the key %s has %s %s@%" PRId64
                     ". If the workers trust it, its record stands; "
                     "--trust has that checked",
                     rival->signer, rival->is_revocation ? "revoked" : "published other content as",
                     id, version);
}

/* In PEM, every Ed25519 private key is one line that starts alike. */
static void find_private_key(void *value, void *found)
{
    static const char start[] = "MC4CAQAwBQYDK2VwBCIEI";
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const struct tree_entry *entry = value;
    struct slice rest = buffer_slice(&entry->content);
    for (const char *at; (at = memmem(rest.data, rest.size, start, strlen(start)));) {
        size_t size = strspn(at, base64);
        if (size >= KEY_LINE_BYTES)
            *(const char **)found = entry->path;
        rest = slice_from(rest, (size_t)(at - rest.data) + size);
    }
}

/* `keygen` and `publish .` in one folder would hand the key to every run, and to Redis. */
static int check_keys_stay_here(const struct buffer *pack, struct error *err)
{
    AUTO_TREE struct tree files = { 0 };
    if (pack->size > 0 && tree_unpack(&files, buffer_slice(pack), err) < 0)
        return -1;
    const char *found = NULL;
    map_visit(&files.entries, find_private_key, &found);
    if (found)
        return error_set(err, ERR_USAGE,
                         "the unit's file %.200s holds a private key, which every run could read; "
                         "keep it outside the unit",
                         found);
    return 0;
}

/* Adds what has changed to the error about other content. If the published files cannot be fetched,
 * it names no file. */
static int tell_difference(const struct registry_client *registry, const struct unit_folder *folder,
                           struct error *err)
{
    const struct manifest *manifest = folder->unit->manifest;
    const struct publication *first =
        registry_client_first_binding(registry, manifest->unit_id, manifest->version, false);
    AUTO(unit_free) struct unit *published = NULL;
    struct error ignored;
    if (err->code != ERR_MALFORMED || !first || publication_load(first, &published, &ignored) < 0)
        return -1;

    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_BUFFER struct buffer pack = { 0 };
    AUTO_FREE char *key = blob_key(registry->publisher.fleet, &published->files);
    if (*published->files.text &&
        fleet_connect_redis(registry->fleet, REDIS_FOR_RECEIPTS, &redis, &ignored) == 0)
        blob_fetch(redis, key, &published->files, PACK_BYTES_MAX, &pack, &ignored);
    AUTO_FREE char *difference = difference_describe(published, buffer_slice(&pack), folder->unit,
                                                     buffer_slice(&folder->pack));
    error_append(err, ", or undo this: %s", difference);
    return -1;
}

static int store_files(const struct fleet *fleet, const struct unit_folder *folder,
                       struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_FREE char *key = blob_key(fleet->name, &folder->unit->files);
    if (folder->pack.size == 0)
        return 0;
    if (fleet_connect_redis(fleet, REDIS_FOR_RECEIPTS, &redis, err) < 0)
        return -1;
    return blob_upload(redis, key, buffer_slice(&folder->pack), err);
}

/* The audit record goes first, so that nothing is in the registry that the trail lacks. With a
 * `unit`, the record is a publish, which fails if another's publish of that version got in first.
 */
static int append_audited(struct registry_client *registry, struct slice record,
                          const struct unit *unit, struct error *err)
{
    AUTO_JSON struct json *signed_record = NULL;
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    if (json_parse_record(record, &signed_record, err) < 0 ||
        audit_writer_open(registry->fleet, &registry->kafka, &audit, err) < 0)
        return -1;

    const char *id = json_get_string(signed_record, "unit_id");
    AUTO_JSON struct json *event =
        audit_operator_event(registry->fleet, unit ? "published" : "revoked");
    struct json *named = json_add(event, "unit", unit ? unit_describe(unit) : json_new_object());
    json_put_string(named, "id", id);
    json_put(named, "version", json_copy(json_get(signed_record, "version")));
    json_put_string(event, "signer", key_id(registry->key));
    json_put_string(event, "record_digest", digest_of(record).text);
    json_put_string(event, "justification", json_get_string(signed_record, "reason"));
    if (audit_writer_record(&audit, event, err) < 0 ||
        registry_client_append(registry, id, record, err) < 0)
        return -1;
    return audit_writer_end(&audit, unit ? check_version_is_ours(registry, unit, err) : 0);
}

/* The files go first, so that no worker can know of a unit whose files are not there yet. */
int registry_publish(struct registry_client *registry, const struct unit_folder *folder,
                     struct json **ret_row, struct error *err)
{
    const struct unit *unit = folder->unit;
    const char *id = unit->manifest->unit_id;
    int64_t version = unit->manifest->version;
    AUTO_BUFFER struct buffer record =
        publication_write(&registry->publisher, unit, folder->document);
    if (record.size > RECORD_BYTES_MAX)
        return error_set(err, ERR_MALFORMED,
                         "manifest and contracts take %zu bytes as a record, and the limit is %zu",
                         record.size, RECORD_BYTES_MAX);
    if (check_keys_stay_here(&folder->pack, err) < 0 || registry_client_read(registry, err) < 0)
        return -1;
    if (check_version_is_ours(registry, unit, err) < 0)
        return tell_difference(registry, folder, err);
    if (store_files(registry->fleet, folder, err) < 0)
        return -1;

    bool is_new = !releases_first(&registry->releases, id, version, false, key_id(registry->key));
    if (is_new && append_audited(registry, buffer_slice(&record), unit, err) < 0)
        return -1;
    warn_of_rivals(registry, unit);
    *ret_row = describe(registry, id, version, is_new ? "published" : "unchanged",
                        unit->manifest->digest.text);
    return 0;
}

int registry_revoke(struct registry_client *registry, const char *id, int64_t version,
                    const char *reason, struct json **ret_row, struct error *err)
{
    if (audit_check_reason(reason, false, err) < 0 || registry_client_read(registry, err) < 0)
        return -1;
    if (!releases_first(&registry->releases, id, version, false, NULL))
        return error_set(err, ERR_UNIT_NOT_FOUND,
                         "%.256s@%" PRId64 " is not published; `runfleet unit list` shows what is",
                         id, version);

    if (!registry_client_first_binding(registry, id, version, false))
        fleet_notice(registry->fleet, NOTICE_WARNING,
                     "another key has published %s@%" PRId64 ". The revocation counts only if the "
                     "workers trust yours; --trust has that checked",
                     id, version);

    AUTO_BUFFER struct buffer record = revocation_write(&registry->publisher, id, version, reason);
    if (!releases_first(&registry->releases, id, version, true, key_id(registry->key)) &&
        append_audited(registry, buffer_slice(&record), NULL, err) < 0)
        return -1;
    *ret_row = describe(registry, id, version, "revoked", NULL);
    return 0;
}
