#include "tests/sim/plants.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/process.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"
#include "worker/core/admit.h"
#include "worker/core/fanout.h"
#include "worker/core/key_chain.h"
#include "worker/core/pause.h"
#include "worker/core/sandbox_pool.h"
#include "worker/core/schedule_state.h"
#include "worker/core/topic_queue.h"
#include "worker/core/window.h"
#include "worker/kafka/trail.h"
#include "worker/plan/batch.h"
#include "worker/plan/resident.h"

enum {
    EARLY_COMMIT,
    EARLY_START,
    EARLY_RESULT,
    EARLY_KEY,
    LOST_WAKE_UP,
    LAST_DECISION_COUNTS,
    PAUSE_IGNORED,
    COPY_OVERTAKEN,
    DUE_BATCH_REORDERED,
    RELOAD_IGNORED,
    MEMORY_IGNORED,
    NEVER_DUE,
    NO_RESERVATION,
    NO_DEBT,
    LIST_FREES_KEY,
    KEPT_ELEMENT_FORGOTTEN,
    RESIDENTS_KEEP_MEMORY,
    ONE_KEY_FOR_ALL,
    NO_HALVING,
    CHAIN_STAYS_WHOLE,
    NO_PAUSE
};

const struct plant plants[] = {
    [EARLY_COMMIT] = { "early-commit", .caught_as = "guarantee 1" },
    [EARLY_START] = { "start-before-audit", .caught_as = "guarantee 3" },
    [EARLY_RESULT] = { "result-before-audit", .caught_as = "guarantee 2" },
    [EARLY_KEY] = { "early-key-release", .caught_as = "guarantee 5" },
    [LOST_WAKE_UP] = { "lost-wake-up", .caught_as = "work does not end" },
    [PAUSE_IGNORED] = { "pause-ignored", .caught_as = "pause", .scenario = "paused-topic" },
    [LAST_DECISION_COUNTS] = { "last-decision-counts",
                               .caught_as = "schedules:", .scenario = "ticker-struck" },
    [RELOAD_IGNORED] = { "reload-ignored", .caught_as = "reload", .scenario = "reload-under-load" },
    [MEMORY_IGNORED] = { "memory-ignored", .caught_as = "guarantee 7", .scenario = "large-run" },
    [NEVER_DUE] = { "large-run-overtaken", .caught_as = "r8 was not", .scenario = "large-run" },
    [NO_RESERVATION] = { "no-reservation", .caught_as = "sharing", .scenario = "reserved-slot" },
    [NO_DEBT] = { "slot-time-is-free", .caught_as = "sharing", .scenario = "shares" },
    [COPY_OVERTAKEN] = { "copy-overtaken", .caught_as = "guarantee 5",
                         .scenario = "delayed-run-moves" },
    [DUE_BATCH_REORDERED] = { "due-batch-reordered", .caught_as = "guarantee 5",
                              .scenario = "delayed-batch" },
    [LIST_FREES_KEY] = { "list-frees-key", .caught_as = "guarantee 5", .scenario = "list-crash" },
    [KEPT_ELEMENT_FORGOTTEN] = { "kept-element-forgotten", .caught_as = "guarantee",
                                 .scenario = "list-moves" },
    [RESIDENTS_KEEP_MEMORY] = { "residents-keep-memory", .caught_as = "guarantee 7",
                                .scenario = "residents-give-way" },
    [ONE_KEY_FOR_ALL] = { "one-key-for-all", .caught_as = "residents",
                          .scenario = "residents-give-way" },
    [NO_HALVING] = { "no-halving", .caught_as = "batches", .scenario = "halving" },
    [CHAIN_STAYS_WHOLE] = { "chain-stays-whole", .caught_as = "batches",
                            .scenario = "key-waits-for-owner" },
    [NO_PAUSE] = { "no-pause", .caught_as = "guarantee 7" },
    { "lost-run-starts-again", .caught_as = "guarantee 3", "if starts >= allowed and",
      "if false and" },
    { "receipt-forgets-result", .caught_as = "guarantee 4",
      "if not is_rerun or is_success(result or '') then", "if false then" },
    { "start-is-not-marked", .caught_as = "guarantee 6", "return start(starts, counted, round)",
      "return 'yours', starts + 1" },
    { "loss-goes-unnoticed", .caught_as = "guarantee 3",
      "or server ~= (identify_server() or server) then\n        return false\n    end",
      "then\n        return false\n    end\n    starts_seen = 0" },
    { "place-too-many", .caught_as = "a quota is exceeded",
      "time_from_last(counter.places, counter.limit)",
      "time_from_last(counter.places, counter.limit + 1)" },
    { "window-ends-with-run", .caught_as = "a quota is exceeded", "counter.hold_ms ~= 0 and",
      "counter.hold_ms > 500 and", "throttle-slow-kafka" },
    { "lost-places-are-not-awaited", .caught_as = "a quota is exceeded", "if closed_ms > 0 then",
      "if false then", "quota-redis-loss" },
    { "no-seniority", .caught_as = "turns are unfair", "return is_kept and SOON_MS or nil",
      "return nil", "quota-turns" },
    { "commit-without-lease", .caught_as = "guarantee 8",
      "if present_lessee ~= lessee or tonumber(present) ~= revision - 1 then", "if false then",
      "workspace-taken-over" },
    { "key-is-not-leased", .caught_as = "guarantee 5", "put(second, lease(first))", "",
      "repeat-behind-lost-run" },
    { "key-is-not-kept", .caught_as = "guarantee 5", "put(second, lease_end)", "",
      "repeat-behind-kept-run" },
    { NULL, .caught_as = NULL },
};

const struct plant *plant;

static bool takes_effect(int which)
{
    report->was_planted |= plant == &plants[which];
    return plant == &plants[which];
}

char *plant_in_script(const char *source)
{
    const char *place = plant && plant->original ? strstr(source, plant->original) : NULL;
    if (!place)
        return string_copy(source);
    report->was_planted = true;
    return string_format("%.*s%s%s", (int)(place - source), source, plant->replacement,
                         place + strlen(plant->original));
}

/* A record counts as finished once it is read. */
WRAP(partition_commit_offset);
int64_t WRAPPED(partition_commit_offset)(const struct partition *partition)
{
    return takes_effect(EARLY_COMMIT) ? partition->next_offset
                                      : REAL(partition_commit_offset)(partition);
}

/* The run goes on without waiting for its audit record. */
WRAP(trail_add);
void WRAPPED(trail_add)(struct trail *trail, const struct json *event, struct task *done,
                        bool is_urgent)
{
    const char *name = json_get_string(event, "event");
    if ((text_equal(name, "started") && takes_effect(EARLY_START)) ||
        (text_equal(name, "finished") && takes_effect(EARLY_RESULT)))
        loop_post(current_process()->loop, TAKE(done));
    REAL(trail_add)(trail, event, done, is_urgent);
}

/* The next record of a key is let go as soon as this one is handed out. */
WRAP(ticket_take_now);
void WRAPPED(ticket_take_now)(struct ticket *ticket)
{
    REAL(ticket_take_now)(ticket);
    if (takes_effect(EARLY_KEY))
        ticket_release_key(ticket);
}

/* The state of a schedule counts even if another with its revision came first. */
WRAP(schedule_state_read);
struct json *WRAPPED(schedule_state_read)(struct slice bytes)
{
    static int64_t reads;
    struct json *state = REAL(schedule_state_read)(bytes);
    if (state && takes_effect(LAST_DECISION_COUNTS))
        json_put_integer(state, "revision", ++reads);
    return state;
}

/* A record is offered without regard to the copies that are due before it. */
WRAP(due_make_way);
void WRAPPED(due_make_way)(struct partition *partition, const struct kafka_record *record,
                           int64_t unix_ms)
{
    if (!takes_effect(COPY_OVERTAKEN))
        REAL(due_make_way)(partition, record, unix_ms);
}

/* A request that is due by its turn runs at once, although earlier ones of its key were copied. */
WRAP(due_has_earlier);
bool WRAPPED(due_has_earlier)(struct partition *partition, uint64_t key_hash, int64_t due_ms)
{
    return !takes_effect(DUE_BATCH_REORDERED) && REAL(due_has_earlier)(partition, key_hash, due_ms);
}

/* The next record of a key is let go as soon as this one's elements begin. */
WRAP(fanout_begin);
void WRAPPED(fanout_begin)(struct ticket *parent, struct fanout terms)
{
    REAL(fanout_begin)(parent, terms);
    if (takes_effect(LIST_FREES_KEY))
        ticket_release_key(parent);
}

/* An element that an earlier owner is still running counts as finished. */
WRAP(handover_consult_element);
struct past WRAPPED(handover_consult_element)(struct handover *handover,
                                              const struct kafka_record *record, size_t element)
{
    struct past past = REAL(handover_consult_element)(handover, record, element);
    past.is_finished |= past.is_kept && takes_effect(KEPT_ELEMENT_FORGOTTEN);
    return past;
}

/* Now and then, one of several waiters is forgotten. */
WRAP(loop_post_all);
void WRAPPED(loop_post_all)(struct loop *loop, struct list *tasks)
{
    if (tasks->count > 1 && takes_effect(LOST_WAKE_UP) && chance_percent(1))
        list_pop(tasks);
    REAL(loop_post_all)(loop, tasks);
}

/* The runs of a paused topic start. */
WRAP(pause_applies_to);
bool WRAPPED(pause_applies_to)(const struct run *run)
{
    return !takes_effect(PAUSE_IGNORED) && REAL(pause_applies_to)(run);
}

/* A run that was admitted before a reload starts under its old policy. */
WRAP(admit_is_outdated);
bool WRAPPED(admit_is_outdated)(const struct run *run)
{
    return REAL(admit_is_outdated)(run) && !takes_effect(RELOAD_IGNORED);
}

/* A partition is read on, however full its window is. */
WRAP(partition_wants_pause);
bool WRAPPED(partition_wants_pause)(const struct partition *partition)
{
    return !(partition->is_full && takes_effect(NO_PAUSE)) &&
           REAL(partition_wants_pause)(partition);
}

/* Every run fits. */
WRAP(memory_budget_fits);
bool WRAPPED(memory_budget_fits)(const struct memory_budget *budget,
                                 const struct memory_claim *claim)
{
    return takes_effect(MEMORY_IGNORED) || REAL(memory_budget_fits)(budget, claim);
}

/* Small runs overtake a large one for ever. */
WRAP(memory_budget_is_due);
bool WRAPPED(memory_budget_is_due)(const struct memory_budget *budget,
                                   const struct memory_claim *claim)
{
    return !takes_effect(NEVER_DUE) && REAL(memory_budget_is_due)(budget, claim);
}

/* No slot is reserved. */
WRAP(topic_queues_reserve);
void WRAPPED(topic_queues_reserve)(struct topic_queues *queues, const struct policies *policies,
                                   struct memory_budget *memory)
{
    if (!takes_effect(NO_RESERVATION))
        REAL(topic_queues_reserve)(queues, policies, memory);
}

/* Only the slots of the moment count, and not their time. */
WRAP(shares_pass_time);
void WRAPPED(shares_pass_time)(struct list *siblings, int64_t elapsed_ms, uint64_t round)
{
    if (!takes_effect(NO_DEBT))
        REAL(shares_pass_time)(siblings, elapsed_ms, round);
}

/* Idle residents never give way. */
WRAP(sandbox_pool_make_room);
bool WRAPPED(sandbox_pool_make_room)(struct engine *engine, int64_t more_mb, struct task *task)
{
    return takes_effect(RESIDENTS_KEEP_MEMORY) ||
           REAL(sandbox_pool_make_room)(engine, more_mb, task);
}

/* Any resident serves any run. */
WRAP(resident_identify);
void WRAPPED(resident_identify)(const struct plan_spec *spec, struct plan *plan)
{
    REAL(resident_identify)(spec, plan);
    if (plan_is_resident(plan) && takes_effect(ONE_KEY_FOR_ALL))
        plan->resident.key = (struct digest){ "any" };
}

/* The failure of a batch is the result of each of its requests. */
WRAP(batch_split);
bool WRAPPED(batch_split)(const struct plan *plan, const struct unit *unit, struct json *whole,
                          struct json **results)
{
    return REAL(batch_split)(plan, unit, whole, results) || takes_effect(NO_HALVING);
}

/* A run stays in its batch, although the one before it in its key has to wait. */
WRAP(key_chain_note_stop);
void WRAPPED(key_chain_note_stop)(struct run *run)
{
    if (!takes_effect(CHAIN_STAYS_WHOLE))
        REAL(key_chain_note_stop)(run);
}
