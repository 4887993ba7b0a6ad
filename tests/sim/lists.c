#include "tests/sim/lists.h"

#include "shared/base/text.h"
#include "shared/record/parent.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/quotas.h"
#include "tests/sim/redis.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"
#include "worker/core/handover.h"

static struct job *element_at(const struct job *list, int index)
{
    return job_at(list->number + 1 + index);
}

struct job *list_add(struct job record, int count, struct job element)
{
    record.kind = JOB_LIST;
    record.route = element.route = ROUTE_BOUND;
    record.elements = record.repeats ? record.repeats->elements : count;
    struct job *list = job_add(record);
    element.parent = list;
    element.key = list->key;
    element.input = list->input;
    element.send_us = list->send_us;
    element.cancel_us = list->cancel_us;
    for (int i = 0; i < list->elements; i++) {
        element.repeats = list->repeats ? element_at(list->repeats, i) : NULL;
        element.kind = element.repeats ? element.repeats->kind : element.kind;
        job_add(element);
    }
    return list;
}

char *list_print(const struct job *list, const char *order)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "{\"is_order\": true, \"order\": \"%s\", \"each\": \"%s\", \"items\": [",
                  order, job_unit_id(element_at(list, 0)->kind));
    for (int i = 0; i < list->elements; i++)
        buffer_printf(&text, "%s{\"n\": %d, \"customer\": %d}", i > 0 ? ", " : "", list->input,
                      job_customer(element_at(list, i)));
    buffer_printf(&text, "]%*s}", list->padding_bytes, "");
    return buffer_take_text(&text);
}

bool list_is_done(const struct job *list)
{
    for (int i = 0; i < list->elements; i++)
        if (!job_is_done(element_at(list, i)))
            return false;
    return true;
}

void check_parent(const struct job *job, const struct json *record)
{
    const struct parent named = parent_from_json(record);
    const struct job *list = job->parent;
    bool is_right = list ? text_equal(named.run_id, list->id) &&
                               named.count == (size_t)list->elements &&
                               element_at(list, (int)named.index) == job
                         : !json_get(record, "parent");
    if (!is_right)
        fail("guarantee 4: a record about %s names the wrong parent, or none", job->id);
}

/* The scenarios. */

static const struct expectation once = { SUCCEEDED, .starts = 1 };

static struct job *add_list(enum job_kind kind, int key, int count, struct expectation expected)
{
    return list_add((struct job){ .key = key, .send_us = SEND_US }, count,
                    (struct job){ kind, .duration_us = 100 * MILLISECONDS, .expected = expected });
}

static void add_order(int key, int sent_seconds, int answered_seconds)
{
    job_add((struct job){ JOB_ORDER, ROUTE_BOUND, .key = key, .send_us = sent_seconds * SECONDS,
                          .expected = { SUCCEEDED, 1, .by_us = answered_seconds * SECONDS } });
}

/* Partitions move often, so that lists are caught in each of their states. */
void prepare_many_lists(void)
{
    setup.has_many_lists = true;
    setup.workers = CHANCE_PICK(2, 3);
    workload_choose((int)chance_scaled(50, 400));
    faults_choose();
    quotas_choose();
    for (int i = 0; i < 6; i++) {
        struct fault fault = { .worker = chance_index(12) };
        fault.kind = (enum fault_kind)CHANCE_PICK(FAULT_REBALANCE, FAULT_REBALANCE, FAULT_DRAIN);
        fault.at_us = job_at(chance_index(job_count()))->send_us + setup.order_delay_us;
        fault.at_us += chance_scaled(MILLISECONDS, 3 * SECONDS);
        fault_plan(fault);
    }
}

/* A worker stops in the middle of a list, and later the partition moves on. Its slow element ends
 * where it is, no element is repeated although none is guarded, and the key's next record waits for
 * them all. */
void prepare_list_moves(void)
{
    use_fleet(3);
    setup.order_delay_us = CHANCE_PICK(0, 6) * SECONDS;
    int start_second = 3 + (int)(setup.order_delay_us / SECONDS);
    struct job *slow = element_at(add_list(JOB_PURE, 1, 200, once), 1);
    slow->duration_us = 20 * SECONDS;
    add_order(1, 3, 45);
    strike(FAULT_DRAIN, slow, start_second + 2, 0);
    strike(FAULT_REBALANCE, slow, start_second + 12, 0);
}

void verify_list_is_forgotten(void)
{
    const struct kafka_record copy = handover_name_copy(job_at(0)->log->records[0]);
    AUTO_FREE char *field = kept_name_progress(&copy);
    if (*redis_peek(FLEET ":legacy:orders:0", field))
        fail("the progress of a delayed list outlasts the list");
}

/* The finished elements answer from their receipts, and the one that was running is ambiguous. */
void prepare_list_crash(void)
{
    use_fleet(2);
    struct job *slow =
        element_at(add_list(JOB_CHARGE, 1, 12, (struct expectation){ SUCCEEDED, 1, 1, 0 }), 5);
    slow->duration_us = 20 * SECONDS;
    slow->expected = (struct expectation){ "worker_lost", .starts = 1 };
    add_order(1, 3, 40);
    strike(FAULT_CRASH, slow, 8, 0);
}

/* Far more lists wait for a throttle than the window holds. Another unit's record passes them. */
void prepare_lists_throttled(void)
{
    use_fleet(1);
    setup.window = 16;
    quotas.unit_throttle = (struct sim_quota){ .limit = 10, .window_ms = 1000, .startup_ms = 20 };
    add_list(JOB_PURE, 1, 300, once);
    for (int key = 2; key < 42; key++)
        add_list(JOB_PURE, key, 3, once);
    add_order(50, 10, 13);
}

/* All elements are answered at once, although they wait for a throttle or for the only slot. */
void prepare_list_cancelled(void)
{
    use_fleet(1);
    setup.slots = 1;
    if (chance_percent(50))
        quotas.unit_throttle =
            (struct sim_quota){ .limit = 1, .window_ms = 60000, .startup_ms = 20 };
    add_run(JOB_EXEC, 0, 30, once)->send_us = 5 * SECONDS;
    const struct expectation cancelled = { "cancel_requested", ANY_NUMBER, .by_us = 20 * SECONDS };
    list_add((struct job){ .key = 1, .send_us = SEND_US, .cancel_us = 10 * SECONDS }, 400,
             (struct job){ JOB_PURE, .duration_us = SECONDS, .expected = cancelled });
    for (int i = 0; i < 4; i++)
        element_at(job_at(1), i)->expected.verdict = NULL; /* These may have run by then. */
}

/* An element that kills its workers becomes a dead letter, and its siblings succeed. */
void prepare_deadly_element(void)
{
    use_fleet(1);
    setup.lease_seconds = 1;
    const struct expectation any = { SUCCEEDED, ANY_NUMBER, .repeats = ANY_NUMBER };
    struct job *deadly = element_at(add_list(JOB_PURE, 1, 6, any), 2);
    deadly->fate = FATE_KILLS_WORKER;
    deadly->expected = (struct expectation){ "too_many_crashes", .starts = 4 };
}
