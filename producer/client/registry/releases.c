#include "producer/client/registry/releases.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"

/* The records of one id and version are a list, in the topic's order. */
struct release_record {
    struct link link;
    struct publication publication;
};

static char *release_key(const char *unit_id, int64_t version)
{
    return string_format("%s\x01%020" PRId64, unit_id, version);
}

void releases_take(struct publication *publication, void *releases)
{
    struct map *by_release = &((struct releases *)releases)->by_release;
    AUTO_FREE char *key = release_key(publication->unit_id, publication->version);
    struct list *entries = map_get(by_release, slice_of(key));
    if (!entries)
        map_put(by_release, slice_of(key), entries = NEW(struct list));
    struct release_record *entry = NEW(struct release_record);
    entry->publication = *publication;
    list_append(entries, &entry->link);
}

static void free_entries(void *entries)
{
    for (struct release_record *entry; (entry = LIST_POP(entries, struct release_record, link));
         free(entry))
        publication_done(&entry->publication);
    free(entries);
}

void releases_done(struct releases *releases)
{
    map_clear(&releases->by_release, free_entries);
}

static const struct publication *first_in(const struct list *entries, bool is_revocation,
                                          const char *signer)
{
    LIST_FOR_EACH(entry, entries, struct release_record, link)
        if (entry->publication.is_revocation == is_revocation &&
            (!signer || text_equal(entry->publication.signer, signer)))
            return &entry->publication;
    return NULL;
}

const struct publication *releases_first(const struct releases *releases, const char *unit_id,
                                         int64_t version, bool is_revocation, const char *signer)
{
    AUTO_FREE char *key = release_key(unit_id, version);
    const struct list *entries = map_get(&releases->by_release, slice_of(key));
    return entries ? first_in(entries, is_revocation, signer) : NULL;
}

struct query {
    const struct releases *releases;
    const char *unit_id;
    bool in_full;
    struct json *rows;
};

static void describe_unit(struct json *row, const struct publication *publish, bool in_full)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    if (publication_load(publish, &unit, &err) < 0) {
        json_put_string(row, "problem", err.message);
        return;
    }
    enum side_effect effect = unit_side_effect(unit);
    json_put_string(row, "mode", unit_mode_names[unit->manifest->mode]);
    json_put_string(row, "digest", unit->manifest->digest.text);
    json_add(row, "files_digest", json_copy(json_get(publish->document, "files_digest")));
    json_add(row, "declares_side_effect",
             effect == SIDE_EFFECT_UNKNOWN ? NULL : json_new_boolean(effect == SIDE_EFFECT_YES));
    if (!in_full)
        return;
    json_add(row, "manifest", json_copy(unit->manifest->document));
    json_add(row, "contracts", contracts_to_json(&unit->contracts));
}

static void list_release(void *value, void *context)
{
    const struct list *entries = value;
    const struct query *query = context;
    LIST_FOR_EACH(entry, entries, struct release_record, link) {
        const struct publication *publish = &entry->publication;
        const char *signer = query->releases->is_checked ? NULL : publish->signer;
        if (first_in(entries, false, signer) != publish ||
            (query->unit_id && !text_equal(query->unit_id, publish->unit_id)))
            continue;
        const struct publication *revocation = first_in(entries, true, signer);
        bool is_contested = first_in(entries, true, NULL) ||
                            !text_equal(first_in(entries, false, NULL)->content, publish->content);

        struct json *row = json_append(query->rows, json_new_object());
        json_put_string(row, "unit_id", publish->unit_id);
        json_put_integer(row, "version", publish->version);
        json_put_string(row, "state",
                        revocation     ? "revoked"
                        : is_contested ? "contested"
                                       : "active");
        json_put_string(row, "signer", publish->signer);
        json_put_string(row, "published_at", json_get_string(publish->document, "time"));
        if (revocation) {
            json_put_string(row, "revoked_at", json_get_string(revocation->document, "time"));
            json_put_string(row, "reason", json_get_string(revocation->document, "reason"));
        }
        describe_unit(row, publish, query->in_full);
    }
}

struct json *releases_describe(const struct releases *releases, const char *unit_id, bool in_full)
{
    struct query query = { releases, unit_id, in_full, json_new_array() };
    map_visit(&releases->by_release, list_release, &query);
    return query.rows;
}
