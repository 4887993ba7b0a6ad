/* The user and group that a slot's runs have. Every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "shared/base/error.h"
#include "shared/base/map.h"

#define RUN_UID_COUNT 65536

struct identity {
    uid_t uid;
    gid_t gid;
    bool is_own;        /* A uid that nothing else on the host has; else the worker's own. */
    struct map mappers; /* By owner: the user namespaces that identity_mapper() has made. */
};

/* As root, leases a uid for as long as this process or a child of it lives. Otherwise, if it is
 * `for_namespaces`, enters new user and mount namespaces, where the process keeps its ids and may
 * set sandboxes up. */
int identity_take(uid_t first_uid, bool for_namespaces, struct identity *identity,
                  struct error *err);
/* Enters new user and mount namespaces, as identity_take() does without root. */
int identity_enter_user_namespace(struct error *err);

/* A user namespace for an id-mapped mount that shows an owner's files as the runs' own. The
 * identity keeps the descriptor. Leaves the cause in errno. */
int identity_mapper(struct identity *identity, uid_t owner, gid_t group);
