#include "worker/environment/schema_fetcher.h"

#include "shared/schema_registry/fetch.h"

#define THREADS 4

static void fetch(struct chore *chore)
{
    struct schema_request *request = CONTAINER_OF(chore, struct schema_request, chore);
    if (request->registry)
        schema_fetch(request->registry, &request->id, &request->fetcher->is_stopping,
                     &request->schema, &request->failure);
    else /* Only `once` starts without one. */
        error_record(&request->failure, ERR_UNREACHABLE, 0,
                     "a saved record needs the schema %s; give --schema-registry URL",
                     request->id.text);
}

void schema_fetcher_submit(struct schema_fetcher *fetcher, struct schema_request *request)
{
    request->fetcher = fetcher;
    request->chore = (struct chore){ .work = fetch, .done = request->done };
    if (!fetcher->pool && pool_new(fetcher->loop, THREADS, &fetcher->pool, &request->failure) < 0)
        loop_post(fetcher->loop, request->done);
    else
        pool_submit(fetcher->pool, &request->chore);
}

void schema_fetcher_stop(struct schema_fetcher *fetcher)
{
    fetcher->is_stopping = true;
    pool_free(TAKE(fetcher->pool));
}
