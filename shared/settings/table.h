/* Every setting of both programs. Parsing, checking and --help all walk this one table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum setting_id {
    SETTING_END, /* Ends a list of ids. */
    SETTING_HELP,
    SETTING_VERSION,
    SETTING_CONFIG,
    SETTING_LOG_LEVEL,
    SETTING_JSON,

    SETTING_BROKERS,
    SETTING_FLEET,
    SETTING_KAFKA_PROPERTY,
    SETTING_KAFKA_CONFIG,
    SETTING_REDIS_URL,

    SETTING_UNITS,
    SETTING_TRUST,
    SETTING_TENANT,
    SETTING_ALLOW,
    SETTING_ALLOW_RUNTIME,
    SETTING_ALLOW_COMMAND,
    SETTING_ALLOW_MOUNT,
    SETTING_ALLOW_ENV,
    SETTING_ALLOW_SECRET,
    SETTING_ALLOW_NETWORK,
    SETTING_ALLOW_BUILD_NETWORK,
    SETTING_CEILING,
    SETTING_AUDIT_CONTENT,
    SETTING_TOPICS,
    SETTING_SECRETS_DIR,

    SETTING_CACHE_REDIS_URL,
    SETTING_CACHE_MB,
    SETTING_CACHE_HOURS,
    SETTING_DISK_CACHE_MB,
    SETTING_TOOLCHAIN,
    SETTING_TRUST_BUILDS,

    SETTING_SLOTS,
    SETTING_BACKEND,
    SETTING_STRICTNESS,
    SETTING_ALLOW_UNTRUSTED_LOCAL,
    SETTING_LAUNCHER_SOCKET,
    SETTING_ALLOW_PEER,
    SETTING_USER,
    SETTING_FIRST_UID,
    SETTING_PYTHON,
    SETTING_STATE_DIR,
    SETTING_DENY_NETWORK,
    SETTING_GRANT_NETWORK,

    SETTING_AUDIT_KEY,
    SETTING_WORKER_NAME,
    SETTING_WINDOW,
    SETTING_DRAIN_SECONDS,
    SETTING_LEASE_SECONDS,
    SETTING_RECEIPT_DAYS,
    SETTING_REDIS_REPLICAS,
    SETTING_ALLOW_EVICTION,

    SETTING_ONLY_TENANT,
    SETTING_SINCE,
    SETTING_RECEIPT_STATE,
    SETTING_RECEIPT_UNIT,
    SETTING_OUTCOME,
    SETTING_OUTPUT,
    SETTING_PERMIT,
    SETTING_RESEND,
    SETTING_CANCEL_WAIT,
    SETTING_ALL,
    SETTING_OFFSET,

    SETTING_INPUT,
    SETTING_REQUEST_FILE,
    SETTING_RECORD_KEY,
    SETTING_RUN_ID,
    SETTING_IDEMPOTENCY_KEY,
    SETTING_LABEL,
    SETTING_WAIT,
    SETTING_WAIT_SECONDS,
    SETTING_TOPIC,
    SETTING_RESULTS_TOPIC,

    SETTING_SIGNING_KEY,
    SETTING_REASON,
    SETTING_UNIT_MODE,
    SETTING_COMMIT,
    SETTING_UNIT_ID,
    SETTING_UNIT_VERSION,

    SETTING_PARTITIONS,
    SETTING_REPLICAS,
    SETTING_PUBLIC_KEY,
    SETTING_EXPORT_FILE,
    SETTING_CHECKPOINT,
    SETTING_UNTIL,
    SETTING_ONLY_RUN,
    SETTING_ONLY_UNIT,
    SETTING_ONLY_STATUS,
    SETTING_ONLY_EVENT,
    SETTING_FOLLOW,
    SETTING_FORMAT,
    SETTING_HTML,
    SETTING_FORCE,
    SETTING_COUNT,
};

enum setting_type {
    TYPE_SWITCH,
    TYPE_TEXT,
    TYPE_INTEGER,
    TYPE_WORDS,    /* Repeatable, and split at commas. */
    TYPE_REPEATED, /* Repeatable. A variable holds one a line. */
    TYPE_TREE,     /* Any YAML. Its text is that or JSON. */
};

struct setting {
    const char *name; /* --redis-url is also RUNFLEET_REDIS_URL, and redis_url in the file. */
    enum setting_type type;
    const char *placeholder;
    const char *help;
    const char *fallback;
    const char *const *choices;
    int64_t least, most;
    char letter;
    bool is_path;   /* In the file, a relative one starts at the file's folder. */
    bool flag_only; /* Describes one invocation, so it is never inherited from elsewhere. */
};

extern const struct setting setting_table[SETTING_COUNT];
