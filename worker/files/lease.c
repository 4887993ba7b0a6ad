#include "worker/files/lease.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"

#define RENEWALS_PER_LEASE 3

struct berth {
    bool is_taken;
    struct list waiters;
    struct workspace head; /* These two only without Redis. The head has no names. */
    struct shelved *copy;
};

static void berth_free(void *value)
{
    struct berth *berth = value;
    shelf_release(berth->copy);
    free(berth);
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

bool lease_take_berth(struct lease *lease, struct task *task)
{
    if (lease->berth)
        return true;
    struct berth *berth = map_get(&lease->leases->berths, slice_of(lease->key));
    if (!berth)
        map_put(&lease->leases->berths, slice_of(lease->key), berth = NEW(struct berth));
    if (berth->is_taken) {
        list_append(&berth->waiters, &task->link);
        return false;
    }
    berth->is_taken = true;
    lease->berth = berth;
    return true;
}

static void send_action(struct lease *lease, const char *action, line_handler *handler)
{
    struct leases *leases = lease->leases;
    AUTO_FREE char *index = workspace_index_key(leases->fleet);
    AUTO_FREE char *ttl = string_format("%" PRId64, lease->policy->workspace_ms);
    AUTO_FREE char *span = string_format("%" PRId64, leases->lease_ms);
    line_send(leases->line,
              REDIS_COMMAND(slice_of("EVALSHA"), line_script(leases->line), slice_of("2"),
                            slice_of(lease->key), slice_of(index), slice_of(action),
                            slice_of(lease->policy->tenant), slice_of(lease->name), slice_of(ttl),
                            slice_of(lease->owner.text), slice_of(span),
                            slice_of(policy_pinned_folder(lease->policy, lease->name) ? "1" : "0")),
              handler, lease);
}

static void schedule_renewal(struct lease *lease)
{
    loop_post_after(lease->leases->loop, &lease->renewal,
                    lease->leases->lease_ms / RENEWALS_PER_LEASE);
}

/* A renewal that fails changes nothing here: the commit decides. */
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
    if (lease->leases->line) {
        send_action(lease, "acquire", on_acquired);
        return;
    }
    struct workspace *head = &lease->berth->head;
    lease->answer = head->state == WORKSPACE_ABSENT ? LEASE_CREATED : LEASE_YOURS;
    head->state = WORKSPACE_LIVE;
    lease->head = *head;
    loop_post(lease->leases->loop, done);
}

void lease_note_commit(struct lease *lease, const struct workspace *head, struct shelved *copy)
{
    if (lease->leases->line)
        return;
    lease->berth->head = *head;
    if (!lease->berth->copy)
        lease->berth->copy = shelf_share(copy);
}

void lease_describe_loss(struct error *ret_verdict)
{
    error_record(ret_verdict, ERR_WORKSPACE_CONFLICT, 0,
                 "the run's changes are not saved, as the workspace was deleted, or passed to "
                 "another run while this worker was silent; look at it, and send a new request");
}

static void leave_berth(struct lease *lease)
{
    struct leases *leases = lease->leases;
    lease->berth->is_taken = false;
    loop_post_all(leases->loop, &lease->berth->waiters);
    if (!leases->line)
        return;
    if (lease->done)
        send_action(lease, "release", NULL);
    berth_free(map_remove(&leases->berths, slice_of(lease->key)));
}

void lease_done(struct lease *lease)
{
    task_cancel(&lease->renewal);
    if (lease->berth)
        leave_berth(lease);
    workspace_done(&lease->head);
    free(lease->name);
    free(lease->key);
    *lease = (struct lease){ 0 };
}

void leases_done(struct leases *leases)
{
    line_free(TAKE(leases->line));
    map_clear(&leases->berths, berth_free);
}
