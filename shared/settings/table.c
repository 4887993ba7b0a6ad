#include "shared/settings/table.h"

#include <stddef.h>

#include "shared/base/log.h"
#include "shared/record/request.h"

#define CHOICES(...)                                                                               \
    .choices = (const char *const[])                                                               \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }
#define RANGE(low, high) .least = (low), .most = (high)

/* clang-format off */
const struct setting setting_table[SETTING_COUNT] = {
    [SETTING_END] = { .name = "" },
    [SETTING_HELP] = { "help", TYPE_SWITCH, .letter = 'h', .flag_only = true,
        .help = "show this help" },
    [SETTING_VERSION] = { "version", TYPE_SWITCH, .flag_only = true,
        .help = "show the version" },
    [SETTING_CONFIG] = { "config", TYPE_TEXT, "FILE",
        .help = "a YAML file of settings" },
    [SETTING_LOG_LEVEL] = { "log-level", TYPE_TEXT, "LEVEL", .fallback = "info",
        .choices = log_level_names, .help = "the least that is logged" },
    [SETTING_JSON] = { "json", TYPE_SWITCH,
        .help = "print JSON Lines, even on a terminal" },

    [SETTING_BROKERS] = { "brokers", TYPE_WORDS, "HOST:PORT", .letter = 'b',
        .help = "Kafka's bootstrap servers" },
    [SETTING_FLEET] = { "fleet", TYPE_TEXT, "NAME", .fallback = "runfleet",
        .help = "names the consumer group, and starts every topic and Redis key" },
    [SETTING_KAFKA_PROPERTY] = { "kafka-property", TYPE_REPEATED, "KEY=VALUE", .letter = 'X',
        .help = "a librdkafka property" },
    [SETTING_KAFKA_CONFIG] = { "kafka-config", TYPE_TEXT, "FILE", .letter = 'F', .is_path = true,
        .help = "a file of librdkafka properties, one KEY=VALUE a line" },
    [SETTING_REDIS_URL] = { "redis-url", TYPE_TEXT, "URL",
        .help = "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]" },

    [SETTING_UNITS] = { "units", TYPE_TEXT, "DIR", .is_path = true,
        .help = "trust and serve each subfolder as a unit" },
    [SETTING_TENANT] = { "tenant", TYPE_TEXT, "NAME", .fallback = "default",
        .help = "whose requests these are" },
    [SETTING_ALLOW] = { "allow", TYPE_WORDS, "KIND", .choices = request_kind_names,
        .help = "kinds of request to run besides units" },
    [SETTING_ALLOW_RUNTIME] = { "allow-runtime", TYPE_WORDS, "RUNTIME",
        CHOICES("python", "command", "project"), .help = "admit only these runtimes" },
    [SETTING_ALLOW_COMMAND] = { "allow-command", TYPE_WORDS, "PROGRAM",
        .help = "admit only commands that start with one of these" },
    [SETTING_ALLOW_MOUNT] = { "allow-mount", TYPE_WORDS, "PATH[:rw]", .is_path = true,
        .help = "let units mount this folder or what lies in it" },
    [SETTING_CEILING] = { "ceiling", TYPE_WORDS, "LIMIT=VALUE",
        .help = "the most that any run gets, such as memory_mb=2048" },

    [SETTING_SLOTS] = { "slots", TYPE_INTEGER, "N", RANGE(1, 4096),
        .help = "how many runs at once; four for each core unless given" },
    [SETTING_BACKEND] = { "backend", TYPE_TEXT, "NAME", .fallback = "native", CHOICES("native"),
        .help = "what isolates runs" },
    [SETTING_STRICTNESS] = { "strictness", TYPE_TEXT, "MODE", .fallback = "standard",
        CHOICES("permissive", "standard"),
        .help = "permissive makes do with rlimits where no cgroup is writable" },
    [SETTING_USER] = { "user", TYPE_TEXT, "NAME",
        .help = "whom a worker that root starts becomes; runfleet or else nobody unless given" },
    [SETTING_FIRST_UID] = { "first-uid", TYPE_INTEGER, "N", .fallback = "1900000000",
        RANGE(1000, 2147000000), .help = "the first of the 65,536 user ids that runs get" },
    [SETTING_PYTHON] = { "python", TYPE_TEXT, "PATH", .fallback = "/usr/bin/python3",
        .is_path = true, .help = "the interpreter that runs Python" },
    [SETTING_STATE_DIR] = { "state-dir", TYPE_TEXT, "DIR", .is_path = true,
        .help = "where units' files are kept while it runs; /var/tmp/runfleet-UID unless given" },

    [SETTING_AUDIT_KEY] = { "audit-key", TYPE_TEXT, "FILE", .is_path = true,
        .help = "the private key that seals the audit trail" },
    [SETTING_WORKER_NAME] = { "worker-name", TYPE_TEXT, "NAME",
        .help = "its name in results; HOST-PID unless given" },
    [SETTING_WINDOW] = { "window", TYPE_INTEGER, "N", .fallback = "1024", RANGE(2, 1000000),
        .help = "unfinished records of a partition at which it pauses; at least twice the slots" },
    [SETTING_DRAIN_SECONDS] = { "drain-seconds", TYPE_INTEGER, "N", .fallback = "25",
        RANGE(0, 86400), .help = "how long runs may go on after SIGTERM" },
    [SETTING_LEASE_SECONDS] = { "lease-seconds", TYPE_INTEGER, "N", .fallback = "30",
        RANGE(1, 3600), .help = "how long a silent worker keeps a guarded run" },
    [SETTING_RECEIPT_DAYS] = { "receipt-days", TYPE_INTEGER, "N", .fallback = "30",
        RANGE(1, 3650), .help = "how long a receipt stops a repeat" },

    [SETTING_INPUT] = { "input", TYPE_TEXT, "JSON", .flag_only = true,
        .help = "the unit's input, an object" },
    [SETTING_REQUEST_FILE] = { "file", TYPE_TEXT, "FILE", .flag_only = true,
        .help = "send each line as a request; - is standard input" },
    [SETTING_RECORD_KEY] = { "key", TYPE_TEXT, "KEY", .flag_only = true,
        .help = "the Kafka key: requests that share one run in order" },
    [SETTING_RUN_ID] = { "run-id", TYPE_TEXT, "ID", .flag_only = true,
        .help = "names the run; random unless given" },
    [SETTING_IDEMPOTENCY_KEY] = { "idempotency-key", TYPE_TEXT, "KEY", .flag_only = true,
        .help = "a side effect starts at most once for each" },
    [SETTING_LABEL] = { "label", TYPE_REPEATED, "NAME=VALUE", .flag_only = true,
        .help = "copied to the result and the audit record" },
    [SETTING_WAIT] = { "wait", TYPE_SWITCH, .flag_only = true,
        .help = "print the results as they come; exit 1 unless all succeed" },
    [SETTING_WAIT_SECONDS] = { "wait-seconds", TYPE_INTEGER, "N", RANGE(1, 31536000),
        .help = "give up waiting after this long" },
    [SETTING_TOPIC] = { "topic", TYPE_TEXT, "NAME",
        .help = "the request topic; FLEET.requests unless given" },
    [SETTING_RESULTS_TOPIC] = { "results-topic", TYPE_TEXT, "NAME",
        .help = "where to wait for results; FLEET.results unless given" },

    [SETTING_PARTITIONS] = { "partitions", TYPE_INTEGER, "N", .fallback = "48", RANGE(1, 10000),
        .help = "of the request topic, which cap the number of workers" },
    [SETTING_REPLICAS] = { "replicas", TYPE_INTEGER, "N", RANGE(1, 32),
        .help = "of each partition; the brokers' default unless given" },
    [SETTING_PUBLIC_KEY] = { "key", TYPE_REPEATED, "FILE.pub", .flag_only = true,
        .help = "a public key that may have sealed the trail" },
    [SETTING_EXPORT_FILE] = { "file", TYPE_TEXT, "EXPORT", .flag_only = true,
        .help = "check what `audit replay` printed, without Kafka; - is standard input" },
};
/* clang-format on */
