/* Schemas for a command that reads the records of bound topics. Each is fetched when a record first
 * needs it, so decoding may block. A worker never does this; see worker/core/schema_cache.h. */
#pragma once

#include "shared/policy/policy.h"

/* Gives the bindings of `policies` their source of schemas, which is for one thread and lasts as
 * long as they do. Nothing is read before a record needs it. Then a --schema-registry that is
 * missing, faulty or away makes decoding fail with ERR_UNREACHABLE. */
void schemas_on_demand(const struct settings *settings, struct policies *policies);
/* Why a schema could not be had; or NULL if that has not happened, or they have no such source. */
const struct error *schemas_find_outage(const struct policies *policies);
