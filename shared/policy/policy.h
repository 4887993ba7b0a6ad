/* What the requests of one topic may do. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/policy/binding.h"
#include "shared/record/request.h"
#include "shared/settings/settings.h"

#define POLICIES_MAX 256
#define WEIGHT_MAX 1000
#define RESERVED_SLOTS_MAX 4096
/* A workspace's size and lifetime, unless a policy says otherwise. */
#define WORKSPACE_MB 256
#define WORKSPACE_HOURS 168
/* The ceiling of `keep_alive_seconds`, likewise. */
#define KEEP_ALIVE_SECONDS 3600
/* The flags that set the policy of the fleet's own request topic. */
#define POLICY_FLAGS                                                                               \
    SETTING_TENANT, SETTING_ALLOW, SETTING_ALLOW_RUNTIME, SETTING_ALLOW_COMMAND,                   \
        SETTING_ALLOW_MOUNT, SETTING_ALLOW_ENV, SETTING_ALLOW_SECRET, SETTING_ALLOW_NETWORK,       \
        SETTING_ALLOW_BUILD_NETWORK, SETTING_CEILING, SETTING_AUDIT_CONTENT, SETTING_ALLOW_IMAGE,  \
        SETTING_ALLOW_CONTAINER, SETTING_CONTAINER, SETTING_INPUTS_DIR, SETTING_WORKSPACE_MB,      \
        SETTING_WORKSPACE_HOURS, SETTING_DEDUPE_EVENTS

/* Never changes once it is read, so any thread may read it. */
struct policy {
    char *topic;
    struct json *document; /* With its defaults. The texts below lie in it. */
    struct digest digest;  /* Of `document`. */
    const char *tenant;
    const char *results_topic;
    bool names_results_topic; /* False for the fleet's own results topic. */
    bool allows[KIND_COUNT];
    struct strings runtimes; /* An empty list allows all. */
    struct strings commands; /* Likewise. */
    struct strings mounts;   /* Grants, as grant_parse() reads them. */
    struct strings blocked;  /* Names that are never mounted. */
    const char *inputs;      /* The folder for work/inputs, or NULL. */
    int64_t workspace_bytes;
    int64_t workspace_ms;
    struct limits ceilings;
    int64_t keep_alive_ms; /* Also a ceiling. */
    double weight;
    size_t reserved_slots;
    bool audits_content;
    bool dedupes_events; /* A CloudEvent's source and id are its idempotency key by default. */

    struct binding *binding; /* NULL where records are requests, and not a unit's input. */
    bool starts_at_end;
    bool keeps_source_key; /* A result has its record's key, and not the run id. */
};

/* The first policy is that of the fleet's own request topic. Zeroed, it is empty. */
struct policies {
    struct policy *items;
    size_t count;
    struct schema_source *schemas; /* What a command has given their bindings, or NULL. */
};

/* Fails with ERR_USAGE. */
int policies_read(const struct settings *settings, struct policies *policies, struct error *err);
const struct policy *policies_find(const struct policies *policies, const char *topic);
/* Fails with ERR_USAGE if a topic's results would go to another tenant by default. Only a worker
 * can tell, as a command may not be given the tenant of the fleet's own request topic. */
int policies_check_tenants(const struct policies *policies, struct error *err);
/* Fails with ERR_USAGE if the `reserved_slots` leave some topic none of a worker's `slots`. */
int policies_check_reservations(const struct policies *policies, size_t slots, struct error *err);
void policies_done(struct policies *policies);

/* Reads only the limits that --ceiling gives. */
int policy_read_ceilings(const struct settings *settings, struct limits *ret_ceilings,
                         struct error *err);

/* Whether the list `key`, such as "network", has a pattern that matches the unit. */
bool policy_names_unit(const struct policy *policy, const char *key, const char *unit_id);
bool policy_grants_secret(const struct policy *policy, const char *unit_id, const char *ref);
/* The same for a kind of request that has no manifest, which no pattern stands for. */
bool policy_grants_kind_secret(const struct policy *policy, enum request_kind kind,
                               const char *ref);

/* Whether `network` has the kind's exact name. */
bool policy_grants_kind_network(const struct policy *policy, enum request_kind kind);

/* The host folder that a workspace is pinned to, or NULL. */
const char *policy_pinned_folder(const struct policy *policy, const char *workspace);
/* Adds all that the policy's runs may have mounted, as the launcher must grant it. */
void policy_add_grants(const struct policy *policy, struct strings *grants);
