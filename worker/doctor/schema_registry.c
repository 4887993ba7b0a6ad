/* Whether the schema registry answers. */
#include "shared/schema_registry/fetch.h"
#include "worker/doctor/visit.h"

void examine_schema_registry(struct visit *visit)
{
    const struct config *config = visit->host.config;
    const struct schema_registry *registry = config ? config->generation.schema_registry : NULL;
    if (!registry)
        return;
    struct error err;
    visit->findings.check = "schemas";
    if (schema_registry_probe(registry, &err) < 0)
        findings_fail(&visit->findings, &err, "check --schema-registry");
    else
        findings_add(&visit->findings, GRADE_OK, "the schema registry at %s answers%s",
                     registry->url, registry->authorization ? ", and takes the login" : "");
}
