/* What serving and `once` have in common: the launcher, the units, the loop and the engine. */
#pragma once

#include "shared/settings/command.h"
#include "worker/core/engine.h"
#include "worker/environment/environments.h"
#include "worker/environment/schema_fetcher.h"
#include "worker/environment/store.h"
#include "worker/files/transfers.h"
#include "worker/process/config.h"
#include "worker/process/reader.h"
#include "worker/sandbox/backend.h"
#include "worker/servers/watch.h"

#define HOST_SETTINGS                                                                              \
    SETTING_UNITS, POLICY_FLAGS, SETTING_TOPICS, SETTING_SECRETS_DIR, SETTING_DENY_NETWORK,        \
        SETTING_DISK_CACHE_MB, SETTING_TOOLCHAIN, SETTING_SLOTS, SETTING_WINDOW, SETTING_BACKEND,  \
        SETTING_STRICTNESS, SETTING_USER, SETTING_FIRST_UID, SETTING_PYTHON, SETTING_STATE_DIR,    \
        SETTING_WORKER_NAME, SETTING_ALLOW_UNTRUSTED_LOCAL, SETTING_LAUNCHER_SOCKET,               \
        SETTING_MOUNT_ALLOWLIST, SETTING_WARM_PYTHON, SETTING_SHOW_PATH, SETTING_DOCKER_URL,       \
        SETTING_MAX_CONTAINERS, SETTING_MEMORY_MB, SETTING_SCHEMA_REGISTRY
#define SERVICE_SETTINGS                                                                           \
    SETTING_AUDIT_KEY, KAFKA_SETTINGS, SETTING_REDIS_URL, SETTING_DRAIN_SECONDS,                   \
        SETTING_LEASE_SECONDS, SETTING_RECEIPT_DAYS, SETTING_REDIS_REPLICAS,                       \
        SETTING_ALLOW_EVICTION, SETTING_TRUST, SETTING_CACHE_REDIS_URL, SETTING_CACHE_MB,          \
        SETTING_CACHE_HOURS, SETTING_TRUST_BUILDS, SETTING_BLOB_REDIS_URL, SETTING_BLOB_MB,        \
        SETTING_BLOB_HOURS, SETTING_METRICS_LISTEN, SETTING_SCHEDULES

/* A zeroed host is not open. It must not move. The caller adds the engine's receipts, journal,
 * broadcaster and registry, and the fleet cache of `environments`; the host then owns them. */
struct host {
    struct config *config; /* The current one. NULL before the first step. */
    struct store store;
    struct environments environments;
    struct transfers transfers;
    struct schema_fetcher schema_fetcher;
    struct backend backend;
    bool reads_file; /* Its records come from a file. The caller sets it before host_open(). */
    bool can_reload; /* The caller sets it before host_open(), which then starts the reader. */
    struct reader reader;
    struct server_watch *servers; /* NULL unless a policy grants a network. The caller starts it. */
    char *worker_name;
    char *python;
    struct engine engine;
};

static inline struct policies *host_policies(const struct host *host)
{
    return &host->config->generation.policies;
}

static inline struct catalog *host_catalog(const struct host *host)
{
    return &host->config->generation.catalog;
}

enum host_step {
    HOST_POLICIES,
    HOST_PYTHON,
    HOST_SLOTS,
    HOST_STORE,
    HOST_BACKEND,
    HOST_CAPACITY, /* Only the backend knows the memory, and may lower the slots. */
    HOST_UNITS,
    HOST_SECRETS,
    HOST_USER,
    HOST_ENGINE,
    HOST_STEP_COUNT,
};

/* Starts the launcher, reads the units, gives up root, and only then starts threads. The caller
 * first reads any file of its own that only root may read. */
int host_open(const struct settings *settings, struct host *host, struct error *err);
/* One step of host_open(), for the doctor, which goes on after a failure. Take them in order. */
int host_take_step(const struct settings *settings, struct host *host, enum host_step step,
                   struct error *err);

/* The interpreter that runs get. The caller frees the name. */
char *host_python(const struct settings *settings);

/* Owns `sink`. */
void host_set_sink(struct host *host, struct sink *sink);

/* Waits for the pools, after which nothing runs on another thread. */
void host_stop_pool(struct host *host);
void host_done(struct host *host);

extern const struct command serve_command;
extern const struct command once_command;
