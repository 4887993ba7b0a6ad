#include "tests/worker/core/fake_ports.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"
#include "worker/core/run.h"

struct fake fake;

static struct list tasks; /* In the order in which they are due. */

static void note(const char *run_id, const char *effect)
{
    buffer_printf(&fake.effects, "%s:%s ", run_id, effect);
}

static int64_t now_ms(void)
{
    return fake.now_ms;
}

static void post_after(struct loop *loop, struct task *task, int64_t delay_ms)
{
    (void)loop;
    if (!task)
        return;
    task_cancel(task);
    task->due_ms = fake.now_ms + delay_ms;
    struct link *previous = tasks.last;
    while (previous && CONTAINER_OF(previous, struct task, link)->due_ms > task->due_ms)
        previous = previous->previous;
    list_insert_after(&tasks, previous, &task->link);
}

static void post(struct loop *loop, struct task *task)
{
    post_after(loop, task, 0);
}

void fake_run_for(int64_t duration_ms)
{
    int64_t end_ms = fake.now_ms + duration_ms;
    for (struct task *task;
         (task = LIST_FIRST(&tasks, struct task, link)) && task->due_ms <= end_ms;) {
        task_cancel(task);
        fake.now_ms = task->due_ms;
        task->run(task);
    }
    fake.now_ms = end_ms;
}

struct sandbox {
    struct task end;
    struct execution *execution;
};

/* Residents. */

static struct resident {
    struct task load, end;
    struct execution *holder;
} residents[128];
static int resident_count;

static void end_resident(struct task *task)
{
    struct resident *resident = CONTAINER_OF(task, struct resident, end);
    note(text_of_integer(resident - residents).text, "end");
    task_cancel(&resident->load);
    resident->holder->slot = NULL;
    post(NULL, resident->holder->done);
}

static void end_load(struct task *task)
{
    struct resident *resident = CONTAINER_OF(task, struct resident, load);
    struct outcome *outcome = &resident->holder->outcome;
    if (!fake.loads_fail) {
        post(NULL, resident->holder->ready);
        return;
    }
    outcome->step_count = resident->holder->plan->step_count;
    outcome->steps[resident->holder->plan->main_step].exit.code = 1;
    end_resident(&resident->end);
}

static void begin_load(struct execution *holder)
{
    struct resident *resident = &residents[++resident_count];
    *resident =
        (struct resident){ .load.run = end_load, .end.run = end_resident, .holder = holder };
    note(text_of_integer(resident_count).text, "load");
    holder->slot = (struct slot *)resident;
    post_after(NULL, &resident->load, fake.load_ms);
}

void fake_kill_resident(int number)
{
    end_resident(&residents[number].end);
}

/* Runs. */

static void end_sandbox(struct task *task)
{
    AUTO_FREE struct sandbox *sandbox = CONTAINER_OF(task, struct sandbox, end);
    struct outcome *outcome = &sandbox->execution->outcome;
    if (!outcome->stopped) {
        outcome->step_count = sandbox->execution->plan->step_count;
        buffer_add_text(&outcome->steps[sandbox->execution->plan->main_step].output.bytes, "{}");
    }
    if (!outcome->stopped && sandbox->execution->joins) {
        outcome->call = CALL_ANSWERED;
        buffer_add_text(&outcome->answer.bytes, "{\"output\": {}}");
    }
    fake.running--;
    sandbox->execution->slot = NULL;
    post(NULL, sandbox->execution->done);
}

static void execute(struct sandboxes *sandboxes, struct execution *execution)
{
    (void)sandboxes;
    outcome_init(&execution->outcome, execution->plan);
    if (execution->ready) {
        begin_load(execution);
        return;
    }
    if (execution->joins && !execution->joins->slot) {
        post(NULL, execution->done);
        return;
    }
    const struct run *run = CONTAINER_OF(execution, struct run, attempt.execution);
    note(run->id, "execute");
    if (++fake.running > fake.most_running)
        fake.most_running = fake.running;
    struct sandbox *sandbox = NEW(struct sandbox);
    *sandbox = (struct sandbox){ .end.run = end_sandbox, .execution = execution };
    execution->slot = (struct slot *)sandbox;
    int64_t duration_ms = 0;
    const char *label = json_get_string(run->admission.request.labels, "ms");
    if (label)
        text_to_integer(label, &duration_ms);
    execution->outcome.wall_us = duration_ms * 1000;
    post_after(NULL, &sandbox->end, duration_ms);
}

static void stop(struct execution *execution)
{
    execution->outcome.stopped = true;
    if (execution->ready && execution->slot)
        post_after(NULL, &((struct resident *)execution->slot)->end, 10);
    else if (!execution->ready)
        post(NULL, &((struct sandbox *)execution->slot)->end);
}

static void call_receipt(struct receipts *receipts, const struct receipt_request *request,
                         struct receipt_reply *reply, struct task *done)
{
    (void)receipts;
    static const char *const names[] = { "peek",     "claim", "reclaim", "start",  "renew",
                                         "complete", "defer", "release", "forsake" };
    note(request->run_id, names[request->action]);
    if (!reply)
        return;
    reply->answer = request->action == RECEIPT_PEEK ? ANSWER_ABSENT : ANSWER_YOURS;
    reply->starts = request->action == RECEIPT_START;
    if (fake.answer_count > 0) {
        reply->answer = fake.answers[0];
        memmove(fake.answers, fake.answers + 1, --fake.answer_count * sizeof *fake.answers);
    }
    post_after(NULL, done, 1);
}

static void await_receipts(struct receipts *receipts, enum receipt_action action, struct task *task)
{
    (void)receipts, (void)action;
    post_after(NULL, task, 500);
}

static void audit(struct sink *sink, const struct json *event, struct task *done, bool is_urgent)
{
    (void)sink, (void)is_urgent;
    note(json_get_string(event, "run_id"), json_get_string(event, "event"));
    post_after(NULL, done, fake.ack_ms);
}

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    (void)sink;
    AUTO_JSON struct json *result = NULL;
    if (outgoing->answers)
        json_parse_record(outgoing->record.value, &result, &(struct error){ 0 });
    note(outgoing->spare_key.data, result ? json_get_string(result, "status") : "dead_letter");
    outgoing->delivery.outcome = DELIVERY_ACKNOWLEDGED;
    post_after(NULL, outgoing->done, fake.ack_ms);
}

static bool needs_no_fetching(struct environments *environments, const struct tree_request *wanted)
{
    (void)environments, (void)wanted;
    return false;
}

static void give_tree(struct environments *environments, struct tree_request *wanted)
{
    (void)environments;
    wanted->tree = wanted->unit->files;
    wanted->is_answered = true;
}

static void release_tree(struct tree_request *wanted)
{
    (void)wanted;
}

static int read_secrets(const struct vault *vault, const struct request *request,
                        const struct unit *unit, struct secrets *secrets, struct error *err)
{
    (void)vault, (void)request, (void)unit, (void)err;
    if (fake.secret)
        secrets_add(secrets, "key", fake.secret);
    return 0;
}

static struct cached_tree *hold_tree(struct environments *environments, const struct digest *digest)
{
    (void)environments, (void)digest;
    fake.trees_held++;
    return (struct cached_tree *)&fake;
}

static void let_go_of_tree(struct cached_tree *tree)
{
    fake.trees_held -= tree != NULL;
}

static void offload(struct pool *pool, struct chore *chore)
{
    (void)pool;
    chore->work(chore);
    post(NULL, chore->done);
}

static void count_deaths(struct journal *journal, const struct ticket *ticket, int64_t deaths,
                         struct task *done)
{
    (void)journal;
    buffer_printf(&fake.effects, "%d:deaths=%d ", (int)ticket->record->offset, (int)deaths);
    post_after(NULL, done, 1);
}

static const struct ports ports = {
    .timers = { now_ms, now_ms, post, post_after },
    .offload = offload,
    .random_token = token_new,
    .log = { log_line, log_set_run, log_is_json },
    .executor = { execute, stop },
    .units = { NULL, needs_no_fetching, give_tree, release_tree, read_secrets, hold_tree,
               let_go_of_tree },
    .journal.count_deaths = count_deaths,
};

static void add_unit(struct catalog *catalog, const char *id, bool has_side_effect,
                     bool is_resident)
{
    AUTO_JSON struct json *manifest = manifest_for_source(id, "print(1)", NULL);
    json_put_boolean(manifest, "side_effect", has_side_effect);
    if (is_resident) {
        json_put(manifest, "metadata", test_json("{`runfleet`: {`resident`: {`max_runs`: 5}}}"));
        json_put(manifest, "resource_limits", test_json("{`memory_mb`: 100}"));
    }
    AUTO_PROBLEMS struct problems problems = { 0 };
    struct unit *unit = unit_new(manifest, "", &problems);
    ck_assert_ptr_nonnull(unit);
    if (is_resident)
        unit->files = digest_of(slice_of(id));
    catalog_add(catalog, unit);
}

static void free_generation(struct generation *generation)
{
    policies_done(&generation->policies);
    catalog_done(&generation->catalog);
    free(generation);
    fake.generations--;
}

static struct generation *make_generation(enum setting_id flag, const char *value)
{
    struct generation *generation = NEW(struct generation);
    *generation = (struct generation){ .holders = 1, .free = free_generation };
    DONE(settings_done) struct settings settings = { 0 };
    struct error err;
    ASSERT_OK(settings_add(&settings, SETTING_TENANT, "acme", "--tenant", &err));
    ASSERT_OK(settings_add(&settings, flag, value, "the test", &err));
    ASSERT_OK(settings_complete(&settings, &err));
    ASSERT_OK(policies_read(&settings, &generation->policies, &err));
    add_unit(&generation->catalog, "plain", false, false);
    add_unit(&generation->catalog, "charge", true, false);
    add_unit(&generation->catalog, "model", false, true);
    add_unit(&generation->catalog, "ledger", true, true);
    fake.generations++;
    return generation;
}

void fake_reload(enum setting_id flag, const char *value)
{
    struct generation *old = fake.engine.generation;
    engine_reload(&fake.engine, make_generation(flag, value));
    generation_release(old);
}

void fake_start(size_t slots)
{
    log_set_level(LOG_LEVEL_ERROR);
    static struct receipts receipts = { call_receipt, await_receipts, .lease_ms = 30000 };
    static struct sink sink = { .audit = audit, .send = send_record };
    fake = (struct fake){ .now_ms = 1000000, .ack_ms = 5, .load_ms = 100 };
    fake.engine = (struct engine){
        .ports = &ports,
        .receipts = &receipts,
        .sink = &sink,
        .generation = make_generation(SETTING_TENANT, "acme"),
        .worker_name = "worker",
        .python = "/usr/bin/python3",
        .slots = slots,
        .scheduler.memory.total_mb = 1 << 20,
        .window.size = 1024,
    };
    engine_init(&fake.engine);
    fake.partition = window_add(&fake.engine.window, fake.engine.policies->items[0].topic, 0, 0);
}

void fake_send(const char *run_id, const char *unit, const char *key, int duration_ms,
               const char *members)
{
    AUTO_FREE char *value =
        string_format("{\"run_id\":\"%s\",\"unit\":\"%s\",\"labels\":{\"ms\":\"%d\"}%s%s}", run_id,
                      unit, duration_ms, *members ? "," : "", members);
    const struct kafka_record record = {
        .topic = fake.partition->topic,
        .offset = fake.partition->next_offset,
        .key = slice_of(key),
        .value = slice_of(value),
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

int fake_find(const char *effect)
{
    const char *found = strstr(FAKE_EFFECTS, effect);
    return found ? (int)(found - FAKE_EFFECTS) : -1;
}

void fake_stop(void)
{
    engine_done(&fake.engine);
    generation_release(fake.engine.generation);
    buffer_done(&fake.effects);
}
