#include "shared/unit/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"

/* The releases of one id are a list, with the highest version first. */
struct release {
    struct release *older;
    char *id;
    int64_t version;
    struct unit *unit;
    char *why_broken;
    bool is_revoked;
};

static struct release *release_at(struct catalog *catalog, const char *id, int64_t version)
{
    struct release *newest = map_get(&catalog->by_id, slice_of(id));
    struct release **place = &newest;
    while (*place && (*place)->version > version)
        place = &(*place)->older;
    if (!*place || (*place)->version != version) {
        struct release *release = NEW(struct release);
        *release = (struct release){ .older = *place, .id = string_copy(id), .version = version };
        *place = release;
        map_put(&catalog->by_id, slice_of(id), newest);
    }
    return *place;
}

bool catalog_add(struct catalog *catalog, struct unit *unit)
{
    struct release *release = release_at(catalog, unit->manifest->unit_id, unit->manifest->version);
    if (release->unit || release->why_broken || release->is_revoked) {
        unit_free(unit);
        return false;
    }
    release->unit = unit;
    return true;
}

void catalog_add_broken(struct catalog *catalog, const char *id, int64_t version, const char *why)
{
    struct release *release = release_at(catalog, id, version);
    free(release->why_broken);
    release->why_broken = string_copy(why);
}

void catalog_revoke(struct catalog *catalog, const char *id, int64_t version)
{
    release_at(catalog, id, version)->is_revoked = true;
}

static const struct release *pick(const struct release *release, int64_t version)
{
    while (release && (version > 0 ? release->version != version : release->is_revoked))
        release = release->older;
    return release;
}

bool catalog_has(const struct catalog *catalog, const char *id, int64_t version)
{
    return pick(map_get(&catalog->by_id, slice_of(id)), version) != NULL;
}

static int refuse_id(const struct catalog *catalog, const char *id, struct error *err)
{
    struct suggestion suggestion = { .word = id };
    MAP_FOR_EACH(release, &catalog->by_id, const struct release)
        suggestion_offer(&suggestion, release->id);
    if (suggestion.best)
        return error_set(err, ERR_UNIT_NOT_FOUND,
                         "there is no unit \"%.256s\"; did you mean \"%s\"?", id, suggestion.best);
    return error_set(err, ERR_UNIT_NOT_FOUND,
                     "there is no unit \"%.256s\"; publish it with a key that the workers --trust, "
                     "or add it to their --units folder",
                     id);
}

int catalog_find(const struct catalog *catalog, const char *id, int64_t version,
                 const struct unit **ret_unit, struct error *err)
{
    const struct release *newest = map_get(&catalog->by_id, slice_of(id));
    if (!newest)
        return refuse_id(catalog, id, err);

    const struct release *release = pick(newest, version);
    if (!release && newest->version == CATALOG_VERSION_UNKNOWN && newest->why_broken)
        release = newest;
    if (!release && version == 0)
        return error_set(err, ERR_UNIT_REVOKED,
                         "every version of the unit \"%s\" is revoked; publish a new one", id);
    if (release && release->is_revoked)
        return error_set(err, ERR_UNIT_REVOKED,
                         "version %" PRId64 " of the unit \"%s\" is revoked; name another", version,
                         id);
    if (!release)
        return error_set(err, ERR_UNIT_NOT_FOUND,
                         "the unit \"%s\" has no version %" PRId64 "; its highest is %" PRId64, id,
                         version, newest->version);
    if (release->why_broken)
        return error_set(err, ERR_UNIT_NOT_FOUND, "the unit \"%s\" did not load: %s", id,
                         release->why_broken);
    *ret_unit = release->unit;
    return 0;
}

void catalog_list(const struct catalog *catalog, struct strings *ids)
{
    MAP_FOR_EACH(release, &catalog->by_id, const struct release)
        strings_add(ids, release->id);
}

static void free_releases(void *value)
{
    for (struct release *release = value, *older; release; release = older) {
        older = release->older;
        unit_free(release->unit);
        free(release->why_broken);
        free(release->id);
        free(release);
    }
}

void catalog_done(struct catalog *catalog)
{
    map_clear(&catalog->by_id, free_releases);
}
