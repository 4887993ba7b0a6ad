/* GET requests to the schema registry, through libcurl. No redirect is followed and no proxy is
 * used, so the login goes to that one server. */
#pragma once

#include <stdatomic.h>

#include "shared/base/clock.h"
#include "shared/decode/limits.h"
#include "shared/schema_registry/address.h"

#define SCHEMA_REGISTRY_PATIENCE_MS (10 * MS_PER_SECOND)
/* An answer has its schema as a JSON string, which is longer than the schema. */
#define SCHEMA_ANSWER_BYTES_MAX (2 * DECODER_SCHEMA_BYTES_MAX)

/* The requests of one thread, which share a connection. The caller sets the first two fields. */
struct schema_session {
    const struct schema_registry *registry;
    const atomic_bool *is_interrupted; /* Once it is set, a request fails soon. May be NULL. */
    void *connection;
};

/* Zeroed, it is empty. */
struct schema_answer {
    long status;
    struct buffer body;
    bool is_too_long; /* Then `body` is only its start. */
};

/* `path` starts with a slash, and is escaped. Blocks. Fails with ERR_UNREACHABLE unless an answer
 * comes, of whatever status. */
int schema_session_get(struct schema_session *session, const char *path,
                       struct schema_answer *answer, struct error *err);
void schema_session_done(struct schema_session *session);
