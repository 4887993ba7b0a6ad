/* A job is one request of the workload, together with all that the world has seen become of it. */
#pragma once

#include "shared/crypto/digest.h"
#include "tests/sim/kafka.h"

#define FLEET "runfleet"
#define ATTEMPTS_OF_RETRIED_UNITS 3
#define JOB_MEMORY_MB 48
/* The workspace whose requests keep its sandbox alive. */
#define KEPT_WORKSPACE 3
#define ANY_NUMBER (-1)

enum job_kind {
    JOB_PURE,         /* A unit without a side effect, and so unguarded. */
    JOB_PURE_RETRIED, /* The same, with `retry`. */
    JOB_CHARGE,       /* A unit with a side effect. */
    JOB_UPSERT,       /* The same, but `idempotent`, and with `retry`. */
    JOB_REVOCABLE,    /* The same as a charge, in two versions that may be revoked. */
    JOB_EXEC,         /* A command. */
    JOB_WORKSPACE,    /* A command that changes a workspace. */
    JOB_ORDER,        /* The input of a charge, on the bound topic. */
    JOB_PASSED_OVER,  /* A record of the bound topic that its `when` skips. */
    JOB_UNDECODABLE,  /* Not JSON. */
    JOB_FORBIDDEN,    /* Of a kind that the policy does not allow. */
    JOB_UNKNOWN_UNIT, /* Of a unit that no worker has. */
    JOB_LIST,         /* A record of the bound topic whose elements are jobs; see lists.h. */
    JOB_KIND_COUNT,
};

/* What the sandbox makes of a command. */
enum fate {
    FATE_RUNS,
    FATE_NOT_FOUND,    /* It provably never starts. */
    FATE_NO_ISOLATION, /* The same, as no sandbox can be made. */
    FATE_BREAKS_DOWN,  /* The sandbox is lost while it runs. */
    FATE_KILLS_WORKER,
};

/* A topic of requests, and its policy. */
struct route {
    const char *topic, *tenant, *results_topic;
    bool keeps_result_order;
};

enum route_id {
    ROUTE_DEFAULT,
    ROUTE_SHOP,
    ROUTE_BOUND,
    ROUTE_COUNT
};
extern const struct route routes[ROUTE_COUNT];

/* The guarded jobs that share a tenant, a unit and an idempotency key. */
struct operation {
    struct digest key;
    struct list jobs;
    int starts;             /* In a sandbox. */
    int marks;              /* How often Redis has counted a start in its receipt. */
    int64_t counted;        /* The count of starts that its receipt had last. */
    bool has_lapsed;        /* Its receipt has been found started, with its lease over. */
    struct attempt *answer; /* The attempt whose outcome was first published, or NULL. */
    int rerun_attempt;      /* The number of the attempt that a rerun has started, or 0. */
    char state[12];         /* Of its receipt, for the trace. */
};

/* The jobs that share a topic and a Kafka key. */
struct lane {
    const struct job *latest_started, *latest_answered;
};

/* A worker that has been given a job's record. */
struct taker {
    struct link link;
    const struct process *process;
    int announcements; /* Its acknowledged `started` records that no start has used yet. */
};

/* What a scenario expects of a job, beyond the guarantees. */
struct expectation {
    const char *verdict; /* The reason of its last result, or "succeeded". NULL expects nothing. */
    int starts;          /* ANY_NUMBER if that does not matter. */
    int repeats;         /* Results after the first. Likewise. */
    int64_t by_us;       /* When it is answered at the latest, or 0. */
};

struct job {
    /* What is asked. A field that is 0 is left out of the request. */
    enum job_kind kind;
    enum route_id route;
    int key, workspace, version;
    const struct job *repeats; /* Its run id is this job's idempotency key. */
    int input;                 /* Two inputs under one idempotency key are a conflict. */
    int reopens; /* It is a rerun's copy, for the outcome of this start of its operation. */
    int padding_bytes;
    int memory_mb; /* Less than JOB_MEMORY_MB, which it gets otherwise. */
    bool is_tick;
    int elements;             /* Of a list. Their jobs come right after its own. */
    const struct job *parent; /* Of an element. */
    int64_t send_us, deadline_us, cancel_us;
    int64_t delay_us; /* From `send_us` to its `not_before`. */

    /* What the world does with it. */
    int64_t duration_us;
    int failures; /* So many of its attempts exit with 1 before one succeeds. */
    enum fate fate;
    bool is_unwelcome; /* The results topic refuses its result for good. */

    struct expectation expected;

    /* job_add() sets these. */
    char id[24]; /* A tick brings its own. */
    int number;
    struct operation *operation; /* NULL unless it is guarded. */
    struct link in_operation;
    struct lane *lane; /* NULL without a key. */

    /* What has been seen. */
    struct log *log; /* NULL until it is sent, and with `once`. */
    int64_t offset;
    bool was_cut;       /* From its log. */
    bool reuses_offset; /* A record that was cut has had the same one. */
    int64_t cut_us;     /* Of that record. */
    struct list takers;
    int polls;
    bool is_fired; /* It is a tick whose `tick_fired` record is acknowledged. */
    int copies;    /* How often a worker has sent the record of that tick. */
    int64_t first_polled_us, first_started_us, answered_us;
    struct process *runner; /* Of its latest attempt. */
    int starts, results;
    const struct attempt *last_in_batch;
    int own_failures;       /* In batches, where its failure was told from the others'. */
    const char *verdict;    /* Of its latest result, as an expectation names it. */
    struct strings audited; /* The results that acknowledged `finished` records name, by digest. */
    bool is_answered; /* Its result is acknowledged, or else an audit record of the refusal. */
    bool has_dead_letter;
    bool has_copy; /* Even if its sender never heard so: the next owner finds it on its topic. */
    bool is_delay_audited;        /* Once Kafka has acknowledged that. */
    bool was_written_unknowingly; /* Kafka has a result whose delivery it reported as failed. */
};

/* One start of a job in a sandbox. */
struct attempt {
    struct link link; /* In the list of those that are running. */
    int number;
    struct job *job;
    const struct process *process;
    int64_t started_us;
    bool has_exited; /* By itself. */
    int exit_code;

    /* Only for a job in a batch. */
    struct sim_batch *batch;
    int index;
    bool is_repeat; /* Within one attempt, as an earlier batch has failed. */

    /* Only for a job on a workspace. */
    struct digest base; /* The listing that it started from. */
    struct digest left; /* The listing that it has left, once that is stored. */
    struct token lease_owner;
    bool is_committed;
};

/* Copies `asked`. Jobs of one key are added in the order of their `send_us`. */
struct job *job_add(struct job asked);
int job_count(void);
struct job *job_at(int number);
/* These fail the simulation if there is none. */
struct job *job_named(const char *id);
struct job *job_of_record(const struct kafka_record *record);
/* The job of the record that holds this one: its parent, or else itself. */
static inline const struct job *job_record(const struct job *job)
{
    return job->parent ? job->parent : job;
}
/* Loops over the job of a record, and those of its elements. */
#define JOB_FOR_EACH_PART(part, whole)                                                             \
    for (struct job *part = (whole); part;                                                         \
         part = part->number < (whole)->number + (whole)->elements ? job_at(part->number + 1)      \
                                                                   : NULL)
/* NULL unless the Redis key is the receipt of a job. */
struct operation *operation_of_receipt(const char *key);

const char *job_unit_id(enum job_kind kind);
int job_memory_mb(const struct job *job);
bool job_is_retried(const struct job *job);
/* The value of its record, for the caller to free. */
char *job_print(const struct job *job);

/* The manifests of the units that jobs name, as an array. */
struct json *unit_manifests(void);
/* The workers' --config file, with a policy for each route. */
extern const char job_policies[];

struct attempt *attempt_new(struct job *job, const struct process *process);
/* What an attempt prints, by which a result can be traced back to it. The caller frees it. */
char *attempt_print(const struct attempt *attempt);
/* NULL unless an attempt has printed that. */
struct attempt *attempt_of_output(const char *output);
