/* The heads of named workspaces, which lie beside the receipts: each names the listing that is the
 * workspace's present state, and who holds its lease. Only a receipt's completion moves a head to
 * another listing. Every function that takes `workspaces` blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"

extern const char workspace_script[] __attribute__((visibility("hidden")));

enum workspace_state {
    WORKSPACE_ABSENT,
    WORKSPACE_LIVE,
    WORKSPACE_EXPIRED,
};
extern const char *const workspace_state_names[];

/* Zeroed, it is absent. */
struct workspace {
    enum workspace_state state;
    char *tenant, *name;
    int64_t revision;      /* How often it has changed. */
    struct digest listing; /* "" while it is empty. */
    struct digest pending; /* The listing that its lease's holder is about to commit, or "". */
    int64_t bytes, entries;
    int64_t created_ms, used_ms, expires_ms;
    struct token sandbox; /* The one that was kept alive for it, which may have ended; or "". */
    bool is_in_use;
    bool is_pinned; /* Its last run had it in a folder of the host. */
};

void workspace_done(struct workspace *workspace);
/* Reads what the script answers after its first word. */
void workspace_read(const struct redis_reply *reply, struct workspace *workspace);

struct workspaces {
    struct redis *redis;
    const char *fleet;
};

/* Each gives the workspace as it leaves it. `ttl_ms` is how long it may lie unused, up to what the
 * policy of its runs allows; 0 keeps what it has. */
int workspace_find(const struct workspaces *all, const char *tenant, const char *name,
                   struct workspace *workspace, struct error *err);
/* A live workspace keeps its files, and an expired one starts afresh. */
int workspace_create(const struct workspaces *all, const char *tenant, const char *name,
                     int64_t ttl_ms, bool *ret_is_new, struct workspace *workspace,
                     struct error *err);
/* Counts as a use, if the workspace is live. */
int workspace_touch(const struct workspaces *all, const char *tenant, const char *name,
                    int64_t ttl_ms, struct workspace *workspace, struct error *err);
/* Gives the workspace as it was before. A run that holds it then ends in a conflict. */
int workspace_delete(const struct workspaces *all, const char *tenant, const char *name,
                     struct workspace *workspace, struct error *err);

/* Protects the blobs of a listing from now until it is committed. Fails with
 * ERR_WORKSPACE_CONFLICT unless `owner` holds the lease. */
int workspace_announce(const struct workspaces *all, const char *key, const char *owner,
                       const struct digest *listing, struct error *err);

/* Visits the workspaces of all tenants, in no order, and perhaps one of them twice. */
typedef int workspace_visitor(const struct workspace *workspace, void *context, struct error *err);
int workspaces_visit(const struct workspaces *all, workspace_visitor *visit, void *context,
                     struct error *err);
