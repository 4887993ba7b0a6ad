#include "shared/schema_registry/on_demand.h"

#include <stdlib.h>

#include "shared/base/map.h"
#include "shared/schema_registry/fetch.h"

struct on_demand {
    struct schema_source source;
    char *url; /* NULL if none was given. */
    struct schema_registry *registry;
    struct map schemas; /* By id. */
    size_t bytes;
    struct error outage; /* Kept, so that a command waits for the registry only once. */
};

static void release(void *schema)
{
    registered_schema_release(schema);
}

static int fetch(struct on_demand *self, const struct schema_id *id, struct error *err)
{
    if (!self->url)
        return error_set(err, ERR_UNREACHABLE, "give --schema-registry, or the workers' --config");
    if (!self->registry && (schema_registry_parse(self->url, &self->registry, err) < 0 ||
                            schema_registry_load(self->registry, err) < 0))
        return -1;
    struct registered_schema *schema = NULL;
    if (schema_fetch(self->registry, id, NULL, &schema, err) < 0)
        return -1;
    if (self->schemas.count == SCHEMAS_KEPT_MAX || self->bytes > SCHEMAS_KEPT_BYTES_MAX) {
        map_clear(&self->schemas, release);
        self->bytes = 0;
    }
    map_put(&self->schemas, slice_of(id->text), schema);
    self->bytes += schema->bytes;
    return 0;
}

static int find(struct schema_source *source, const struct schema_id *id,
                const struct registered_schema **ret_schema, struct error *err)
{
    struct on_demand *self = CONTAINER_OF(source, struct on_demand, source);
    if (!map_get(&self->schemas, slice_of(id->text))) {
        struct error cause;
        if (self->outage.code == ERR_NONE && fetch(self, id, &cause) < 0)
            self->outage = cause;
        if (self->outage.code != ERR_NONE)
            return error_set(err, ERR_UNREACHABLE, "cannot get the schema %s: %s", id->text,
                             self->outage.message);
    }
    *ret_schema = map_get(&self->schemas, slice_of(id->text));
    return 0;
}

static void on_demand_free(struct schema_source *source)
{
    struct on_demand *self = CONTAINER_OF(source, struct on_demand, source);
    map_clear(&self->schemas, release);
    schema_registry_free(self->registry);
    free(self->url);
    free(self);
}

void schemas_on_demand(const struct settings *settings, struct policies *policies)
{
    struct on_demand *self = NEW(struct on_demand);
    self->source = (struct schema_source){ find, on_demand_free };
    self->url = string_copy(settings_text(settings, SETTING_SCHEMA_REGISTRY));
    policies->schemas = &self->source;
    for (size_t i = 0; i < policies->count; i++)
        if (policies->items[i].binding)
            policies->items[i].binding->schemas = &self->source;
}

const struct error *schemas_find_outage(const struct policies *policies)
{
    if (!policies->schemas)
        return NULL;
    const struct on_demand *self = CONTAINER_OF(policies->schemas, struct on_demand, source);
    return self->outage.code != ERR_NONE ? &self->outage : NULL;
}
