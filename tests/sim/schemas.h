/* The model of the schema registry, behind the worker's HTTP requests; and its scenario. Where the
 * setup has one, each record of the bound topic names a JSON Schema in a header. */
#pragma once

#include "shared/record/kafka_record.h"
#include "tests/sim/job.h"

/* The header is null unless the job's record names a schema. */
struct kafka_header schema_header_of(const struct job *job);

void prepare_schema_registry_away(void);
void verify_schema_registry_away(void);
void prepare_lists_with_schemas(void);
