/* Whether the policies admit the units of the --units folder. */
#include "shared/base/text.h"
#include "shared/policy/admission.h"
#include "worker/doctor/visit.h"

#define VALIDATE "check its folder with `runfleet unit validate`"

/* As a request that names the unit and nothing else would fare. */
static int admit(const struct host *host, const struct policy *policy, const char *name,
                 struct error *err)
{
    struct json *document = json_new_object();
    json_put_string(document, "unit", name);
    DONE(request_done) struct request request = { 0 };
    DONE(secrets_done) struct secrets secrets = { 0 };
    const struct unit *unit = NULL;
    if (request_adopt(document, &request, err) < 0 || admit_kind(policy, &request, err) < 0 ||
        catalog_find(host_catalog(host), request.unit_id, request.unit_version, &unit, err) < 0 ||
        admit_request(policy, &request, unit, err) < 0)
        return -1;
    return vault_read(&host->config->vault, &request, unit, &secrets, err);
}

/* Returns whether the unit would run. */
static bool examine_bound_unit(struct visit *visit, const struct policy *policy, const char *unit)
{
    bool may_be_published = settings_list(visit->settings, SETTING_TRUST)->count > 0;
    struct error err;
    if (admit(&visit->host, policy, unit, &err) == 0)
        return true;
    if (err.code == ERR_UNIT_NOT_FOUND && may_be_published) {
        findings_add(&visit->findings, GRADE_SKIPPED,
                     "%s is bound to %s, which is not in --units; see that `runfleet unit list` "
                     "has it",
                     policy->topic, unit);
        return false;
    }
    error_prefix(&err, err.code, "%s would be held at its first record for %s", policy->topic,
                 unit);
    findings_fail(&visit->findings, &err, VALIDATE);
    return false;
}

static void examine_policy(struct visit *visit, const struct policy *policy)
{
    AUTO_STRINGS struct strings units = { 0 };
    if (policy->binding)
        binding_list_units(policy->binding, &units);
    bool is_served = true;
    for (size_t i = 0; i < units.count; i++)
        is_served &= examine_bound_unit(visit, policy, units.items[i]);
    if (is_served)
        findings_add(&visit->findings, GRADE_OK, "%s is served for the tenant %s", policy->topic,
                     policy->tenant);
}

static bool could_ask_for(const struct policy *policy, const char *id)
{
    for (size_t i = 0; policy->binding && i < policy->binding->route_count; i++) {
        const char *rest = text_after(policy->binding->routes[i].unit, id);
        if (rest && (*rest == '\0' || *rest == '@'))
            return true;
    }
    return !policy->binding;
}

/* Of several refusals, the first of a policy that lists the unit tells the most. */
static bool examine_unit(struct visit *visit, const char *id)
{
    const struct host *host = &visit->host;
    struct error cause = { 0 };
    struct error err;
    if (catalog_find(host_catalog(host), id, 0, &(const struct unit *){ NULL }, &err) < 0) {
        findings_add(&visit->findings, GRADE_FAILED,
                     "requests for the unit %s would be rejected, as it does not load; " VALIDATE,
                     id);
        return false;
    }
    for (size_t i = 0; i < host_policies(host)->count; i++) {
        if (!could_ask_for(&host_policies(host)->items[i], id))
            continue;
        if (admit(host, &host_policies(host)->items[i], id, &err) == 0)
            return true;
        if (cause.code == ERR_NONE || cause.code == ERR_UNIT_NOT_ALLOWED ||
            cause.code == ERR_KIND_NOT_ALLOWED)
            cause = err;
    }
    if (cause.code == ERR_NONE) /* The policies do not load. */
        return false;
    error_prefix(&cause, cause.code, "no topic would run the unit %s", id);
    findings_add_text(&visit->findings, GRADE_WARNING, cause.message,
                      "grant it what it asks for, or take it out of --units");
    return false;
}

void examine_grants(struct visit *visit)
{
    const struct host *host = &visit->host;
    visit->findings.check = "policy";
    for (size_t i = 0; visit->has_taken[HOST_UNITS] && i < host_policies(host)->count; i++)
        examine_policy(visit, &host_policies(host)->items[i]);

    visit->findings.check = "units";
    AUTO_STRINGS struct strings ids = { 0 };
    catalog_list(host_catalog(host), &ids);
    size_t admitted = 0;
    for (size_t i = 0; i < ids.count; i++)
        admitted += examine_unit(visit, ids.items[i]);
    if (admitted > 0)
        findings_add(&visit->findings, GRADE_OK, "%zu of %zu units load and are admitted", admitted,
                     ids.count);
}
