/* All that the core asks of the world. The core makes no system call, reads no clock and starts no
 * thread: it calls these functions, and `make lint` proves that it links to nothing else that
 * could.
 *
 * No port blocks unless it says so. One that takes a task posts the task when its answer is there,
 * and never runs it from inside the call. Requests come in through window.h. */
#pragma once

#include "shared/base/log.h"
#include "shared/decode/registered_schema.h"
#include "worker/core/receipt_rules.h"
#include "worker/core/window.h"
#include "worker/loop/task.h"
#include "worker/plan/build.h"
#include "worker/plan/files.h"
#include "worker/plan/image.h"

/* The adapters' own state, which the core only passes back to them. */
struct broadcast;
struct broadcaster;
struct cached_tree;
struct environments;
struct journal;
struct loop;
struct pool;
struct registry;
struct run_files;
struct sandboxes;
struct schema_fetcher;
struct schema_registry;
struct transfers;
struct vault;
struct workspace;

/* Receipts: in Redis for a fleet, and in memory for `once`. */

/* A workspace's next revision. A completion stores it together with the result, or not at all. */
struct commit {
    const char *key;   /* NULL if there is nothing to commit. */
    const char *owner; /* Of the workspace's lease. */
    const struct workspace *head;
};

/* Every action is safe to repeat, as it names its owner. */
struct receipt_request {
    enum receipt_action action;
    const char *operation_key;
    const char *request_hash;
    const char *owner;
    const char *run_id;
    struct slice payload; /* JSON: for a claim what it is about, and for a completion the result. */
    int64_t attempt;      /* 0 unless the unit has been started. */
    int64_t reopens;      /* For a peek or a claim: the `starts` of struct rerun. */
    int64_t wait_ms;      /* For RECEIPT_DEFER. */
    struct commit commit; /* For RECEIPT_COMPLETE. */
};

struct receipt_reply {
    enum receipt_answer answer;
    int64_t starts;       /* How often the operation has been started. */
    struct buffer result; /* With ANSWER_COMPLETED. After a claim: the owners that have lapsed. */
};

struct receipts {
    /* Copies the request. Fills in `reply` and posts `done`, unless both are NULL. */
    void (*call)(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done);
    /* Posts `task` when an action that was unavailable is worth another try. */
    void (*await)(struct receipts *receipts, enum receipt_action action, struct task *task);
    void (*free)(struct receipts *receipts);
    int64_t lease_ms;
    int64_t lifetime_ms;
    bool is_trusted; /* As far as is known, Redis has lost no receipt. */
};

/* The sink takes results and audit events: to Kafka for a fleet, and to stdout for `once`. */

/* A result or a dead letter. Its sender keeps it until `done` has run, and a result's bytes too. */
struct outgoing {
    struct kafka_record record;
    struct slice spare_key;       /* For a record without a key, on a topic that needs one. */
    const struct ticket *answers; /* The request, if this is its result. */
    bool keeps_order;             /* The next record with its key waits for it; see key_order.h. */
    bool goes_alone;              /* In a batch of its own, which is slow. */
    bool is_for_delay;            /* It goes to the delayed topic. */
    struct task *done;

    /* The sink fills in the rest. */
    struct delivery delivery;
    bool is_at_fault; /* A refusal was this record's own, and not that of another in its batch. */
    struct destination *destination;
    bool went_keyless;
};

struct sink {
    /* Posts `done`, which may be NULL, once the event and a seal after it are acknowledged. Events
     * are acknowledged in order, and are sent again until they are. Their tasks keep that order,
     * except that an urgent event does not wait to be batched with others. `started` and `released`
     * are always urgent. No event is taken after `worker_stopped`. */
    void (*audit)(struct sink *sink, const struct json *event, struct task *done, bool is_urgent);
    void (*send)(struct sink *sink, struct outgoing *outgoing);
    void (*free)(struct sink *sink);
    /* Says whether requests wait for a slot, which makes batches larger. Only Kafka's has this. */
    void (*note_queue)(struct sink *sink, bool has_queue);
    /* Hears of a record that its bound topic skips, and which is finished next. May be NULL. */
    void (*note_skip)(struct sink *sink, const struct ticket *ticket,
                      const struct binding *binding);
    struct task *on_fanout; /* Posted when a parent may have been finished. May be NULL. */
};

static inline void sink_audit(struct sink *sink, const struct json *event, struct task *done)
{
    sink->audit(sink, event, done, false);
}

/* The schedules topic, which holds what the fleet has decided about each schedule; see ticker.h. */
struct schedule_log {
    /* From this call on, each record of the topic goes to ticker_take_record(). */
    void (*follow)(struct schedule_log *log);
    /* Copies a record for this topic or the deferred topic. Calls `delivery->report` later. */
    void (*send)(struct schedule_log *log, const struct kafka_record *record,
                 struct delivery *delivery);
    const char *topic;
};

/* One plan in one sandbox. The caller keeps `plan` and `done` alive until `done` has run. */
struct execution {
    const struct plan *plan;
    struct task *done;
    struct console *console; /* NULL unless somebody watches the run live. */
    /* The execution that holds the sandbox in which the plan is to run, or NULL for a new sandbox.
     * executor/sandbox.h has the contract. */
    struct execution *joins;
    struct task *ready; /* For the holder of a resident: posted once that has loaded. */
    struct outcome outcome;
    struct slot *slot; /* NULL unless the sandbox is open. */
};

/* Asks for the files that a unit's run starts from, which may have to be fetched or built. The
 * caller zeroes it, and sets the first group of fields. */
struct tree_request {
    const struct unit *unit;
    const struct policy *policy;
    int64_t arrived_us; /* A `cache clear` before this moment counts. */
    struct task *done;

    bool is_answered;
    struct error failure;
    struct capture output, errors; /* The ends of what a failed build printed. */
    struct digest tree;
    struct cache_key key;   /* "" unless the unit is built. */
    struct image_pin image; /* The image that `key` names, if the unit is built in a container. */
    bool caused_build;

    /* The adapter's. */
    int64_t asked_us;
    struct link link;
    struct cached_tree *held;
};

/* Asks the schema registry for a schema. The caller sets the first group of fields. */
struct schema_request {
    struct schema_id id;
    const struct schema_registry *registry;
    struct task *done;

    struct registered_schema *schema; /* The caller takes it. NULL if no answer has come. */
    struct error failure;             /* Why not. */

    /* The adapter's. */
    struct schema_fetcher *fetcher;
    struct chore chore;
};

/* The sandbox that a request's files have to fit into. */
struct file_target {
    const char *unit_tree; /* "" if there is none. */
    bool takes_links;
    int64_t disk_bytes;
};

/* The ports that a fleet and `once` share. worker/process/ports.c names the function behind each,
 * and that function's header has its whole contract. */
struct ports {
    struct {
        int64_t (*monotonic_ms)(void);
        int64_t (*unix_ms)(void);
        void (*post)(struct loop *loop, struct task *task);
        void (*post_after)(struct loop *loop, struct task *task, int64_t delay_ms);
    } timers;
    void (*offload)(struct pool *pool, struct chore *chore);
    struct token (*random_token)(void);
    void (*fetch_schema)(struct schema_fetcher *fetcher, struct schema_request *request);
    struct {
        void (*line)(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
        void (*set_run)(const char *run_id);
        bool (*is_json)(void);
    } log;

    struct {
        void (*execute)(struct sandboxes *sandboxes, struct execution *execution);
        void (*stop)(struct execution *execution); /* Does nothing unless its sandbox is open. */
    } executor;

    struct {
        /* True if the catalog is as new as `moment_us`. Otherwise posts `task` after a refresh. */
        bool (*is_current)(struct registry *registry, int64_t moment_us, struct task *task);
        bool (*needs_fetching)(struct environments *environments,
                               const struct tree_request *wanted);
        void (*request_tree)(struct environments *environments, struct tree_request *wanted);
        void (*release_tree)(struct tree_request *wanted);
        /* Blocks. */
        int (*read_secrets)(const struct vault *vault, const struct request *request,
                            const struct unit *unit, struct secrets *secrets, struct error *err);
        /* Keeps a tree on the disk. Gives NULL for one that is never removed. */
        struct cached_tree *(*hold_tree)(struct environments *environments,
                                         const struct digest *digest);
        void (*let_go_of_tree)(struct cached_tree *tree); /* Accepts NULL. */
    } units;

    struct {
        int (*check)(const struct environments *environments, struct error *err); /* Blocks. */
        bool (*shrink_cache)(struct environments *environments); /* Whether anything went. */
    } disk;

    /* The files of one attempt: those that go in, those that come out, and its workspace. */
    struct {
        struct run_files *(*open)(struct transfers *transfers, const struct policy *policy,
                                  const char *workspace);
        void (*close)(struct run_files *files);
        /* False if another run of this worker has the workspace; `task` is posted when it is free.
         */
        bool (*lock)(struct run_files *files, struct task *task);
        void (*ask_for_lease)(struct run_files *files, struct task *done);
        /* 1 if the run has the lease, 0 if it should ask again later, or -1 if it is refused. */
        int (*check_lease)(const struct run_files *files, struct error *err);
        void (*make_room)(struct run_files *files, enum keeping_role keeping);
        void (*drop_copy)(struct run_files *files);
        const struct staged_files *(*staged)(const struct run_files *files);
        bool (*is_stored)(const struct run_files *files);
        struct commit (*commit)(const struct run_files *files);
        void (*end_commit)(struct run_files *files, bool has_succeeded);
        struct json *(*describe_workspace)(const struct run_files *files);

        /* For a workspace whose sandbox is kept alive. */
        const struct workspace *(*head)(const struct run_files *files); /* As the lease found it. */
        struct run_files *(*keep)(struct run_files *files);
        void (*step_aside)(struct run_files *files);
        void (*name_sandbox)(struct run_files *files, const struct token *sandbox);
        void (*rebase)(struct run_files *files, const struct workspace *head);

        /* The last four block, so they are called from chores that go to `offload`. */
        void (*offload)(struct transfers *transfers, struct chore *chore);
        int (*load)(struct run_files *files, struct request *request,
                    const struct file_target *target, struct error *err);
        int (*unload)(struct run_files *files, const struct plan *plan,
                      const struct outcome *outcome, const struct secrets *secrets, bool may_retry,
                      struct json *result, struct error *err);
        void (*update_copy)(struct run_files *files);
        int (*keep_blobs)(const struct transfers *transfers, const char *tenant,
                          const struct request *request, int64_t wait_ms, struct error *err);
    } files;

    struct {
        struct broadcast *(*open)(struct broadcaster *broadcaster, const char *tenant,
                                  const char *run_id);
        void (*attach)(struct broadcast *broadcast, const struct liveness *liveness,
                       struct execution *execution, const struct secrets *secrets);
        void (*detach)(struct broadcast *broadcast);
        void (*end)(struct broadcast *broadcast, const struct json *result);
    } live;

    /* What other workers and operators read about this worker. */
    struct {
        void (*count_deaths)(struct journal *journal, const struct ticket *ticket, int64_t deaths,
                             struct task *done);
        void (*show_runs)(struct journal *journal, const struct json *runs);
        void (*show_waits)(struct journal *journal, const struct json *waits);
        void (*show_contract)(struct journal *journal, const struct unit *unit,
                              int64_t lifetime_ms);
        void (*lease_key)(struct journal *journal, const struct ticket *ticket, int64_t lease_ms,
                          bool *ret_is_written, struct task *done);
        void (*forget_elements)(struct journal *journal, const struct ticket *parent);
    } journal;
};
