/* Fetches a schema with its references, by Confluent's REST API, and compiles it.
 *
 * Only the registry's own "not found", or a schema that is faulty or beyond a limit, makes a schema
 * unusable. Any other answer counts as an outage, as a record must not be rejected for a wrong URL,
 * an expired login or a proxy's page. */
#pragma once

#include "shared/decode/registered_schema.h"
#include "shared/schema_registry/http.h"

/* The schemas that one refers to, directly or not, and the longest chain of them. */
#define SCHEMA_REFERENCES_MAX 256
#define SCHEMA_REFERENCE_DEPTH_MAX 32

/* The way to the registry, with the contract of schema_session_get(). */
struct schema_transport {
    int (*get)(struct schema_transport *transport, const char *path, struct schema_answer *answer,
               struct error *err);
    const char *url; /* For messages. */
};

/* The caller holds the schema, which may be unusable. Both block, and fail with ERR_UNREACHABLE. */
int schema_fetch_through(struct schema_transport *transport, const struct schema_id *id,
                         struct registered_schema **ret_schema, struct error *err);
int schema_fetch(const struct schema_registry *registry, const struct schema_id *id,
                 const atomic_bool *is_interrupted, struct registered_schema **ret_schema,
                 struct error *err);

/* Checks that a schema registry answers, and takes the login. Blocks, and fails likewise. */
int schema_registry_probe(const struct schema_registry *registry, struct error *err);
