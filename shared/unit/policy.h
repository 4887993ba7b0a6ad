/* What the requests of one topic may do. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/record/request.h"
#include "shared/settings/settings.h"

/* Never changes once it is read, so any thread may read it. */
struct policy {
    char *topic;
    struct json *document; /* With its defaults. The texts below lie in it. */
    struct digest digest;  /* Of `document`. */
    const char *tenant;
    const char *results_topic;
    bool allows[KIND_COUNT];
    struct strings runtimes; /* An empty list allows all. */
    struct strings commands; /* Likewise. */
    struct strings mounts;   /* Grants, as grant_parse() reads them. */
    struct limits ceilings;
};

/* The first is that of the fleet's own request topic, which the flags set. Zeroed, it is empty. */
struct policies {
    struct policy *items;
    size_t count;
};

/* Fails with ERR_USAGE. */
int policies_read(const struct settings *settings, struct policies *policies, struct error *err);
const struct policy *policies_find(const struct policies *policies, const char *topic);
void policies_done(struct policies *policies);
