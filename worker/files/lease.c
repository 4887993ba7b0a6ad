#include "worker/files/lease.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"

#define RENEWALS_PER_LEASE 3

struct local_lock {
    bool is_taken;
    struct list waiters;
    size_t lessees;     /* The run that has taken it, and those that have stepped aside. */
    struct token owner; /* Of the lease that they share. */
    bool has_asked;     /* For that lease. */
    struct token sandbox;
    bool has_named_sandbox;
    /* Without Redis, `head` and `copy` are the workspace. The head owns no strings. */
    struct workspace head;
    struct cached_tree *copy;
};

static void local_lock_free(void *value)
{
    struct local_lock *lock = value;
    tree_cache_release(lock->copy);
    free(lock);
}

void lease_init(struct lease *lease, struct leases *leases, const struct policy *policy,
                const char *name)
{
    *lease = (struct lease){
        .leases = leases,
        .policy = policy,
        .name = string_copy(name),
        .key = workspace_key(leases->fleet ? leases->fleet : "", policy->tenant, name),
        .owner = token_new(),
    };
}

bool lease_lock(struct lease *lease, struct task *task)
{
    if (lease->lock)
        return true;
    struct local_lock *lock = map_get(&lease->leases->local_locks, slice_of(lease->key));
    if (!lock)
        map_put(&lease->leases->local_locks, slice_of(lease->key), lock = NEW(struct local_lock));
    if (lock->is_taken) {
        list_append(&lock->waiters, &task->link);
        return false;
    }
    lock->is_taken = true;
    if (lock->lessees++ == 0)
        lock->owner = lease->owner;
    lease->owner = lock->owner;
    lease->lock = lock;
    return true;
}

/* Each renewal and the release repeat it, in case Redis was away. */
static const char *sandbox_argument(const struct local_lock *lock, const char *action)
{
    if (!lock->has_named_sandbox || text_equal(action, "acquire"))
        return "";
    return *lock->sandbox.text ? lock->sandbox.text : "none";
}

static void send_action(struct lease *lease, const char *action, pipeline_handler *handler)
{
    struct leases *leases = lease->leases;
    AUTO_FREE char *index = workspace_index_key(leases->fleet);
    const struct policy *policy = lease->policy;
    pipeline_send(leases->pipeline,
                  REDIS_WORDS("EVALSHA", pipeline_script(leases->pipeline), "2", lease->key, index,
                              action, policy->tenant, lease->name,
                              text_of_integer(policy->workspace_ms).text, lease->owner.text,
                              text_of_integer(leases->lease_ms).text,
                              policy_pinned_folder(policy, lease->name) ? "1" : "0",
                              sandbox_argument(lease->lock, action)),
                  handler, lease);
}

static void schedule_renewal(struct lease *lease)
{
    loop_post_after(lease->leases->loop, &lease->renewal,
                    lease->leases->lease_ms / RENEWALS_PER_LEASE);
}

/* A failed renewal is ignored, because the commit checks the lease. */
static void renew(struct task *task)
{
    struct lease *lease = CONTAINER_OF(task, struct lease, renewal);
    send_action(lease, "renew", NULL);
    schedule_renewal(lease);
}

static void on_acquired(void *context, struct redis_reply *reply)
{
    static const char *const words[] = { "yours",   "created",       "busy",
                                         "expired", "later_release", NULL };
    struct lease *lease = context;
    int answer = reply ? text_choice(redis_reply_text(reply, 0), words) : -1;
    lease->answer = answer < 0 ? LEASE_UNAVAILABLE : (enum lease_answer)answer;
    if (answer >= 0)
        workspace_read(reply, &lease->head);
    if (answer == LEASE_YOURS || answer == LEASE_CREATED)
        schedule_renewal(lease);
    loop_post(lease->leases->loop, lease->done);
}

void lease_acquire(struct lease *lease, struct task *done)
{
    lease->done = done;
    lease->renewal.run = renew;
    lease->lock->has_asked = true;
    if (lease->leases->pipeline) {
        send_action(lease, "acquire", on_acquired);
        return;
    }
    struct workspace *head = &lease->lock->head;
    lease->answer = head->state == WORKSPACE_ABSENT ? LEASE_CREATED : LEASE_YOURS;
    head->state = WORKSPACE_LIVE;
    lease->head = *head;
    lease->head.sandbox = lease->lock->sandbox;
    loop_post(lease->leases->loop, done);
}

void lease_note_commit(struct lease *lease, const struct workspace *head, struct cached_tree *copy)
{
    if (lease->leases->pipeline)
        return;
    lease->lock->head = *head;
    if (!lease->lock->copy)
        lease->lock->copy = tree_cache_share(copy);
}

int lease_check(const struct lease *lease, struct error *err)
{
    if (lease->answer == LEASE_EXPIRED)
        return error_set(err, ERR_WORKSPACE_EXPIRED,
                         "the workspace \"%.256s\" lay unused until %s, and its files are gone; "
                         "`runfleet workspace create` starts it afresh",
                         lease->name, clock_format(lease->head.expires_ms).text);
    if (lease->answer == LEASE_LATER_RELEASE)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "the workspace \"%.256s\" is of a later release; upgrade this worker",
                         lease->name);
    return lease->answer == LEASE_YOURS || lease->answer == LEASE_CREATED;
}

void lease_name_sandbox(struct lease *lease, const struct token *sandbox)
{
    lease->lock->sandbox = *sandbox;
    lease->lock->has_named_sandbox = true;
    if (lease->leases->pipeline)
        send_action(lease, "renew", NULL);
}

void lease_step_aside(struct lease *lease)
{
    if (lease->has_stepped_aside)
        return;
    lease->has_stepped_aside = true;
    lease->lock->is_taken = false;
    loop_post_all(lease->leases->loop, &lease->lock->waiters);
}

static void unlock(struct lease *lease)
{
    struct leases *leases = lease->leases;
    lease_step_aside(lease);
    if (--lease->lock->lessees > 0 || !leases->pipeline)
        return;
    if (lease->lock->has_asked)
        send_action(lease, "release", NULL);
    local_lock_free(map_remove(&leases->local_locks, slice_of(lease->key)));
}

void lease_done(struct lease *lease)
{
    task_cancel(&lease->renewal);
    if (lease->lock)
        unlock(lease);
    workspace_done(&lease->head);
    free(lease->name);
    free(lease->key);
    *lease = (struct lease){ 0 };
}

void leases_done(struct leases *leases)
{
    pipeline_free(TAKE(leases->pipeline));
    map_clear(&leases->local_locks, local_lock_free);
}
