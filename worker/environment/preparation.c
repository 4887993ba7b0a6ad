/* The steps by which an environment gets its tree. Each chore runs on a transfer thread, and the
 * function after it continues on the loop's thread.
 *
 *   look up in the cache --- ready -----------------------------------------> adopt the tree
 *          | busy: again     yours --> fetch the source --> build --> store -------^
 *
 * A build in a container first asks the backend for the id of its image, which is part of its key.
 * A worker that has no room for another build gives the lease back, so that an idle worker can take
 * it, and looks up again later. For a unit that is not built, the fetch is the only step. Without
 * the cache's Redis, the worker builds for itself. */
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/unit/retry.h"
#include "worker/core/fault.h"
#include "worker/environment/preparation.h"
#include "worker/environment/toolchain.h"

#define BUSY_POLL_MS 100
#define QUEUED_LOOK_UP_MS 1000
#define FETCH_RETRY_MS 1000
/* How long a cache that did not answer is left alone, and how long a failed build is remembered. */
#define CACHE_REST_MS 10000
#define FAILURE_HOLDS_MS 5000
#define LOG_BYTES_KEPT (8 * KIB)
#define RENEWALS_PER_LEASE 3
/* Each question takes a process of the backend. */
#define IMAGE_QUESTIONS_AT_ONCE 8

#define OF_TASK(pointer) CONTAINER_OF(pointer, struct environment, task)
#define OF_CHORE(pointer) CONTAINER_OF(pointer, struct environment, chore)

static void transfer(struct environment *self, void (*work)(struct chore *),
                     void (*then)(struct task *))
{
    self->chore_error.code = ERR_NONE;
    self->unpacked = (struct unpacked_tree){ 0 };
    self->task.run = then;
    self->chore = (struct chore){ .work = work, .done = &self->task };
    pool_submit(self->parent->transfers, &self->chore);
}

static void later(struct environment *self, void (*then)(struct task *), int64_t delay_ms)
{
    self->task.run = then;
    loop_post_after(self->parent->loop, &self->task, delay_ms);
}

static void renew(struct chore *chore)
{
    struct environment *self = CONTAINER_OF(chore, struct environment, renew);
    const struct cache_claim claim = { self->renewed_key.text, self->claim.owner };
    fleet_cache_renew(self->parent->fleet_cache, &claim);
}

static void on_renewed(struct task *task)
{
    CONTAINER_OF(task, struct environment, renewed)->is_renewing = false;
}

static void keep_lease(struct task *task)
{
    struct environment *self = CONTAINER_OF(task, struct environment, renewal);
    int64_t lease_ms = fleet_cache_lease_ms(self->parent->fleet_cache);
    loop_post_after(self->parent->loop, task, lease_ms / RENEWALS_PER_LEASE);
    if (self->is_renewing)
        return;
    self->is_renewing = true;
    self->renewed_key = self->key;
    self->renewed.run = on_renewed;
    self->renew = (struct chore){ .work = renew, .done = &self->renewed };
    pool_submit(self->parent->renewals, &self->renew);
}

static void release(struct chore *chore)
{
    struct environment *self = OF_CHORE(chore);
    fleet_cache_release(self->parent->fleet_cache, &self->claim);
    self->has_lease = false;
}

/* Runs may have waited for the build's memory, or behind its claim. */
static void release_memory(struct environment *self)
{
    if (self->memory.link.list)
        loop_post(self->parent->loop, self->parent->on_memory_freed);
    memory_budget_release(self->parent->memory, &self->memory);
}

/* If only memory is lacking, the build has a place in the queue for that from now on. */
static bool has_room(struct environment *self)
{
    if (self->parent->builds < self->parent->builds_at_once)
        return memory_budget_ask_for_build(self->parent->memory, &self->memory) &&
               sandbox_pool_make_room(self->parent->engine, 0, NULL);
    release_memory(self);
    return false;
}

static void finish(struct task *task)
{
    struct environment *self = OF_TASK(task);
    release_memory(self);
    task_cancel(&self->renewal);
    tree_cache_release(TAKE(self->source));
    plan_done(&self->plan);
    outcome_done(&self->execution.outcome);
    if (self->has_lease)
        transfer(self, release, finish);
    else
        environment_answer(self);
}

static void fail(struct environment *self, const struct error *cause)
{
    if (!fault_is_disks(cause)) /* The runs log a failed disk, once. */
        log_warning("the unit %s: %s", self->unit_id, cause->message);
    self->failure = *cause;
    if (self->is_built)
        self->tree = (struct digest){ 0 };
    if (cause->code == ERR_BUILD_FAILED)
        self->failure_holds_until_ms = clock_monotonic_ms() + FAILURE_HOLDS_MS;
    finish(&self->task);
}

/* Any thread may call it. A failure is the local disk's, unless the pack is malformed. */
static int unpack(struct environment *self, struct slice pack)
{
    struct error err;
    if (store_unpack(self->parent->store, pack, &self->unpacked, &err) == 0)
        return 0;
    self->chore_error = err;
    return error_wrap(&self->chore_error, ERR_STAGING_FAILED,
                      "the worker cannot keep the unit's files");
}

/* Puts the unpacked tree into the tree cache. On failure, ends the preparation and gives false. */
static bool adopt_tree(struct environment *self, struct cached_tree **ret_tree)
{
    struct error err = self->chore_error;
    if (err.code == ERR_NONE && tree_cache_adopt(&self->parent->tree_cache, &self->fetched,
                                                 &self->unpacked, ret_tree, &err) == 0)
        return true;
    fail(self, &err);
    return false;
}

/* Every waiting request has caused this tree or waited for it, so it is new enough for them. */
static void deliver(struct environment *self)
{
    if (!adopt_tree(self, &self->held))
        return;
    self->tree = self->fetched;
    self->clear_mark = self->new_clear_mark;
    self->checked_us = clock_monotonic_us();
    finish(&self->task);
}

static struct json *describe_build(const struct environment *self, struct json *record)
{
    json_add(record, "unit", unit_describe(self->spec.unit));
    json_put_string(record, "tenant", self->spec.policy->tenant);
    json_put_string(record, "worker", self->parent->worker_name);
    return record;
}

/* A local build had the host's files and network, which its cache key does not record. */
static bool was_unconfined(const struct environment *self)
{
    return self->execution.outcome.end.backend == BACKEND_LOCAL;
}

static void audit_build(const struct environment *self, const struct error *verdict)
{
    bool has_failed = verdict->code != ERR_NONE;
    AUTO_JSON struct json *event = describe_build(self, audit_event_new("built", clock_unix_ms()));
    json_put_string(event, "status", has_failed ? "failed" : "succeeded");
    json_put_string(event, "reason", has_failed ? error_name(verdict->code) : NULL);
    json_put_string(event, "cache_key", self->key.text);
    json_put_string(event, "products_digest", has_failed ? NULL : self->fetched.text);
    json_put_string(event, "policy_digest", self->spec.policy->digest.text);
    json_put_boolean(event, "network_access",
                     self->plan.sandbox.has_network || was_unconfined(self));
    sink_audit(self->parent->sink, event, NULL);
}

static void store(struct chore *chore)
{
    struct environment *self = OF_CHORE(chore);
    struct slice pack =
        buffer_slice(&self->execution.outcome.steps[self->plan.step_count - 1].output.bytes);
    self->fetched = digest_of(pack);
    self->signer = NULL;
    /* A build that does not fit this disk is still shared, and is fetched again later. */
    bool is_sound = unpack(self, pack) == 0 || fault_is_disks(&self->chore_error);
    if (!is_sound || !self->has_lease || was_unconfined(self))
        return;

    AUTO_JSON struct json *description = describe_build(self, json_new_object());
    json_put_string(description, "built_at", clock_format(clock_unix_ms()).text);
    struct error err;
    if (fleet_cache_store(self->parent->fleet_cache, &self->claim, description, &self->fetched,
                          pack, &err) < 0)
        log_warning("the build of %s is not shared with the fleet: %s", self->unit_id, err.message);
    else
        self->has_lease = false;
}

static void on_stored(struct task *task)
{
    struct environment *self = OF_TASK(task);
    audit_build(self,
                fault_is_disks(&self->chore_error) ? &(struct error){ 0 } : &self->chore_error);
    deliver(self);
}

static void keep_end(struct capture *kept, const struct capture *whole)
{
    size_t start = whole->bytes.size > LOG_BYTES_KEPT ? whole->bytes.size - LOG_BYTES_KEPT : 0;
    buffer_add_slice(&kept->bytes, slice_from(buffer_slice(&whole->bytes), start));
    kept->truncated = whole->truncated || start > 0;
}

static void build(struct task *task);

/* Gives false if the host has been short of memory too often. */
static bool build_again_later(struct environment *self, const struct error *cause)
{
    const struct setback setback = { .attempt = ++self->shortages, .left_ms = INT64_MAX };
    int64_t wait_ms = retry_after_shortage(&setback);
    if (wait_ms < 0)
        return false;
    log_warning("%s will be built again: %s", self->unit_id, cause->message);
    audit_build(self, cause);
    plan_done(&self->plan);
    outcome_done(&self->execution.outcome);
    later(self, build, wait_ms);
    return true;
}

static void on_built(struct task *task)
{
    struct environment *self = OF_TASK(task);
    self->parent->builds--;
    release_memory(self);
    self->has_built = true;

    size_t culprit;
    struct error err;
    const struct outcome *outcome = &self->execution.outcome;
    if (build_judge(&self->plan, outcome, &culprit, &err) == 0) {
        transfer(self, store, on_stored);
        return;
    }
    if (err.code == ERR_HOST_OUT_OF_MEMORY && build_again_later(self, &err))
        return;
    if (self->plan.steps[culprit].spec.kind == STEP_COMMAND) {
        keep_end(&self->output, &outcome->steps[culprit].output);
        keep_end(&self->errors, &outcome->steps[culprit].errors);
    }
    audit_build(self, &err);
    fail(self, &err);
}

static void begin_look_up(struct task *task);

/* Looks up now and then even without room, as another worker may have made the build. */
static void await_room(struct task *task)
{
    struct environment *self = OF_TASK(task);
    if (has_room(self) || clock_monotonic_ms() >= self->next_look_up_ms)
        begin_look_up(task);
    else
        later(self, await_room, BUSY_POLL_MS);
}

static void yield_build(struct environment *self)
{
    if (!self->has_queued)
        log_info("the build of %s waits for room here, or for another worker", self->unit_id);
    self->has_queued = true;
    self->next_look_up_ms = clock_monotonic_ms() + QUEUED_LOOK_UP_MS;
    task_cancel(&self->renewal);
    if (self->has_lease)
        transfer(self, release, await_room);
    else
        later(self, await_room, BUSY_POLL_MS);
}

static void execute(struct environment *self, void (*then)(struct task *))
{
    self->task.run = then;
    self->execution = (struct execution){ .plan = &self->plan, .done = &self->task };
    sandbox_execute(self->parent->sandboxes, &self->execution);
}

static void build(struct task *task)
{
    struct environment *self = OF_TASK(task);
    struct error err;
    self->memory.mb = (int64_t)build_limits(&self->spec).amount[LIMIT_MEMORY_MB];
    if (memory_budget_check(self->parent->memory, "build", self->memory.mb, &err) < 0) {
        error_append(&err, " (metadata.runfleet.build_limits has a build's own)");
        fail(self, &err);
        return;
    }
    if (!has_room(self)) {
        yield_build(self);
        return;
    }
    log_info("building %s as %s", self->unit_id, self->key.text);
    self->parent->builds++;
    build_compile(&self->spec, &self->plan);
    image_require(&self->plan, &self->image);
    for (size_t i = 0; i < self->plan.step_count; i++)
        self->plan.steps[i].keeps_ends = self->plan.steps[i].spec.kind == STEP_COMMAND;
    execute(self, on_built);
}

static void fetch(struct chore *chore)
{
    struct environment *self = OF_CHORE(chore);
    AUTO_BUFFER struct buffer pack = { 0 };
    struct error err;
    self->fetched = self->spec.unit->files;
    if (fleet_cache_fetch_files(self->parent->fleet_cache, &self->fetched, &pack, &err) == 0) {
        unpack(self, buffer_slice(&pack));
        return;
    }
    self->chore_error = err;
    if (err.code == ERR_FILES_UNAVAILABLE)
        error_append(&self->chore_error, "; publish the unit again to restore its files");
    else
        self->chore_error.code = ERR_UNREACHABLE;
}

static void find_source(struct task *task);

static void on_fetched(struct task *task)
{
    struct environment *self = OF_TASK(task);
    if (self->chore_error.code == ERR_UNREACHABLE) {
        log_warning("%s. Runs of %s wait for its files", self->chore_error.message, self->unit_id);
        later(self, find_source, FETCH_RETRY_MS);
    } else if (!self->is_built) {
        deliver(self);
    } else if (adopt_tree(self, &self->source)) {
        build(task);
    }
}

static void find_source(struct task *task)
{
    struct environment *self = OF_TASK(task);
    const struct unit *unit = self->spec.unit;
    if (self->is_built &&
        (!unit->is_published || !*unit->files.text || self->source ||
         (self->source = tree_cache_hold(&self->parent->tree_cache, &unit->files))))
        build(task);
    else
        transfer(self, fetch, on_fetched);
}

static void compute_key(struct environment *self)
{
    const char *given = self->parent->toolchain;
    /* In a container, the build sees none of this host's tools. */
    AUTO_FREE char *image = string_format("%s %s", self->image.id, given ? given : "");
    if (self->has_image)
        given = image;
    if (!given && !*self->toolchain.text)
        self->toolchain = toolchain_digest(self->parent->python);
    AUTO_FREE char *architecture = toolchain_architecture();
    self->key = build_cache_key(&self->spec, given ? given : self->toolchain.text, architecture);
}

static bool is_still_good(const struct environment *self)
{
    return self->held && text_equal(self->new_clear_mark.text, self->clear_mark.text);
}

static void look_up(struct chore *chore)
{
    struct environment *self = OF_CHORE(chore);
    struct fleet_cache *fleet_cache = self->parent->fleet_cache;
    if (!*self->key.text)
        compute_key(self);
    self->began_us = clock_monotonic_us();
    self->new_clear_mark = self->clear_mark;
    self->state = CACHE_YOURS;
    if (!self->uses_cache)
        return;

    AUTO_BUFFER struct buffer pack = { 0 };
    struct cached_build found = { 0 };
    struct error err;
    if (fleet_cache_touch(fleet_cache, self->key.text, self->signer, &self->new_clear_mark, &err) <
            0 ||
        (!is_still_good(self) &&
         fleet_cache_acquire(fleet_cache, &self->claim, &self->state, &found, &pack, &err) < 0)) {
        log_warning("%s. The worker goes on without the fleet's cache", err.message);
        self->state = CACHE_YOURS;
        self->chore_error = err;
    } else if (self->state == CACHE_READY) {
        self->fetched = found.digest;
        self->signer = found.signer;
        unpack(self, buffer_slice(&pack));
    } else {
        self->has_lease = !is_still_good(self) && self->state == CACHE_YOURS;
    }
}

/* Anyone can write a lease, so a worker waits on one only as long as the build could take. */
static bool keeps_waiting(struct environment *self)
{
    if (!self->has_waited) {
        log_info("waiting for another worker's build of %s", self->unit_id);
        DONE(plan_done) struct plan plan = { 0 };
        build_compile(&self->spec, &plan);
        self->has_waited = true;
        self->waits_until_ms = clock_monotonic_ms() + plan.shared_timeout_ms +
                               fleet_cache_lease_ms(self->parent->fleet_cache);
    }
    if (clock_monotonic_ms() < self->waits_until_ms)
        return true;
    if (!self->has_queued)
        log_warning("the lease on the build of %s has outlasted the build's timeout, so the worker "
                    "builds it for itself. If that recurs, run `runfleet cache clear`",
                    self->unit_id);
    return false;
}

static void on_looked_up(struct task *task)
{
    struct environment *self = OF_TASK(task);
    self->parent->host_toolchain = self->toolchain;
    if (self->state == CACHE_YOURS && self->chore_error.code != ERR_NONE)
        self->parent->cache_rests_until_ms = clock_monotonic_ms() + CACHE_REST_MS;
    if (is_still_good(self)) {
        self->checked_us = self->began_us;
        finish(task);
        return;
    }

    tree_cache_release(TAKE(self->held));
    self->tree = (struct digest){ 0 };
    if (self->state == CACHE_READY) {
        deliver(self);
    } else if (self->state == CACHE_BUSY && keeps_waiting(self)) {
        release_memory(self);
        later(self, begin_look_up, BUSY_POLL_MS);
    } else {
        self->renewal.run = keep_lease;
        if (self->has_lease)
            keep_lease(&self->renewal);
        find_source(task);
    }
}

static void begin_look_up(struct task *task)
{
    struct environment *self = OF_TASK(task);
    struct environments *parent = self->parent;
    self->toolchain = parent->host_toolchain;
    self->uses_cache = parent->fleet_cache && clock_monotonic_ms() >= parent->cache_rests_until_ms;
    transfer(self, look_up, on_looked_up);
}

static void on_image_known(struct task *task)
{
    struct environment *self = OF_TASK(task);
    struct image_pin image = { 0 };
    struct error err;
    int status = image_read_answer(&self->execution.outcome, &image, &err);
    self->parent->image_questions--;
    plan_done(&self->plan);
    outcome_done(&self->execution.outcome);
    if (!text_equal(image.id, self->image.id)) {
        tree_cache_release(TAKE(self->held));
        self->tree = (struct digest){ 0 };
        self->key = (struct cache_key){ 0 };
    }
    self->image = image;
    if (status < 0)
        fail(self, &err);
    else
        begin_look_up(task);
}

static void ask_for_image(struct task *task)
{
    struct environment *self = OF_TASK(task);
    if (self->parent->image_questions == IMAGE_QUESTIONS_AT_ONCE) {
        later(self, ask_for_image, BUSY_POLL_MS);
        return;
    }
    self->parent->image_questions++;
    self->image_checked_us = clock_monotonic_us();
    build_compile(&self->spec, &self->plan);
    image_ask(&self->plan);
    execute(self, on_image_known);
}

void preparation_begin(struct environment *self)
{
    self->is_preparing = true;
    self->has_built = self->has_waited = self->has_queued = false;
    self->shortages = 0;
    buffer_done(&self->output.bytes);
    buffer_done(&self->errors.bytes);
    self->output = self->errors = (struct capture){ 0 };
    if (self->is_built) {
        self->held = tree_cache_hold(&self->parent->tree_cache, &self->tree);
        (self->has_image ? ask_for_image : begin_look_up)(&self->task);
    } else {
        find_source(&self->task);
    }
}

void preparation_abandon(struct environment *self)
{
    task_cancel(&self->task);
    task_cancel(&self->renewal);
    task_cancel(&self->renewed);
    memory_budget_release(self->parent->memory, &self->memory);
    if (self->has_lease)
        release(&self->chore);
    plan_done(&self->plan);
    outcome_done(&self->execution.outcome);
}
