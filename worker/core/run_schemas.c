#include "worker/core/run_schemas.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "worker/core/run.h"

#define POLL_LONGEST_MS 1000

struct run_schemas {
    struct schema_source source;
    struct binding binding; /* The policy's, with `source` for its schemas. */
    struct schema_id ids[PART_COUNT];
    struct registered_schema *held[PART_COUNT];
    size_t count, held_count;
};

static int find_held(struct schema_source *source, const struct schema_id *id,
                     const struct registered_schema **ret_schema, struct error *err)
{
    const struct run_schemas *self = CONTAINER_OF(source, struct run_schemas, source);
    (void)err;
    for (size_t i = 0; i < self->held_count; i++) {
        if (text_equal(self->ids[i].text, id->text)) {
            *ret_schema = self->held[i];
            return 0;
        }
    }
    abort(); /* bound_record_list_schemas() names all that decoding asks for. */
}

/* A run that comes back from a line would lose its place there by waiting for a refresh. */
static enum schema_need find_need(const struct run *run)
{
    if (run->doubts_schemas)
        return SCHEMA_NEED_CONFIRMED;
    return run->ticket->line ? SCHEMA_NEED_ANY : SCHEMA_NEED_RECENT;
}

bool run_schemas_take(struct run *run)
{
    const struct policy *policy = run->provenance.policy;
    run_schemas_done(run);
    if (!policy || !policy->binding || !binding_uses_schema_registry(policy->binding))
        return true;
    struct run_schemas *self = run->schemas = NEW(struct run_schemas);
    self->source.find = find_held;
    self->binding = *policy->binding;
    self->binding.schemas = &self->source;
    self->count = bound_record_list_schemas(policy->binding, run->provenance.record, self->ids);
    for (; self->held_count < self->count; self->held_count++) {
        self->held[self->held_count] =
            schema_cache_find(run->engine, &self->ids[self->held_count], find_need(run),
                              run->ticket->arrived_us / 1000);
        if (!self->held[self->held_count])
            return false;
    }
    return true;
}

/* A run that is about to be parked asks for nothing, or a backlog of garbage ids would queue more
 * fetches than there are runs to take the answers. */
struct next run_schemas_wait(struct run *run)
{
    const struct schema_id lacking = run->schemas->ids[run->schemas->held_count];
    run_schemas_done(run);
    hold_leave(run);
    suspect_acquit(run, false);
    if (parking_is_backed_up(run, WAIT_SCHEMA, ""))
        run_poll_later(run, POLL_LONGEST_MS);
    else
        schema_cache_ask(run->engine, &lacking, &run->task);
    return parking_wait(run, WAIT_SCHEMA, "", admit_begin);
}

const struct binding *run_schemas_binding(const struct run *run)
{
    return run->schemas ? &run->schemas->binding : run->provenance.policy->binding;
}

bool run_schemas_doubt(struct run *run)
{
    const struct run_schemas *self = run->schemas;
    for (size_t i = 0; self && i < self->count && !run->doubts_schemas; i++) {
        AUTO(registered_schema_release)
        struct registered_schema *confirmed = schema_cache_find(
            run->engine, &self->ids[i], SCHEMA_NEED_CONFIRMED, run->ticket->arrived_us / 1000);
        if (confirmed != self->held[i])
            return run->doubts_schemas = true;
    }
    return false;
}

void run_schemas_done(struct run *run)
{
    for (size_t i = 0; run->schemas && i < run->schemas->held_count; i++)
        registered_schema_release(run->schemas->held[i]);
    free(TAKE(run->schemas));
}

bool engine_awaits_only_schemas(const struct engine *engine)
{
    bool has_waiter = false;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        if (run->wait != WAIT_SCHEMA && run->wait != WAIT_KAFKA && run->wait != WAIT_KEY)
            return false;
        has_waiter |= run->wait == WAIT_SCHEMA;
    }
    return has_waiter;
}
