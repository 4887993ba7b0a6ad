/* A run shows which config it was admitted under by its limit on processes, which each edit of the
 * ceiling changes. */
#include "tests/sim/reloads.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/format/yaml.h"
#include "tests/sim/chance.h"
#include "tests/sim/kafka.h"
#include "tests/sim/kernel.h"
#include "tests/sim/quotas.h"
#include "tests/sim/setup.h"
#include "tests/sim/sharing.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"
#include "worker/core/engine.h"
#include "worker/redis/receipt_batch.h"

#define CEILING_LEAST 8
#define CEILINGS 16
/* Of a config that must be refused. */
#define REFUSED_CEILING (CEILING_LEAST - 1)
#define REPEAT_US (2 * SECONDS)

struct adoption {
    int64_t ceiling; /* 0 before the first reload. */
    bool has_dropped;
};

struct config_file {
    struct process *process;
    int fd;
    char *path;
    int edits;
    int64_t drops_until_us;

    struct adoption adopted;
    struct map at_marks; /* By run id: what was adopted when Redis was asked to mark its start. */
};

static struct map files; /* By the name of the process. */

static void write_text(const struct config_file *file, const char *text)
{
    if (ftruncate(file->fd, 0) < 0 || lseek(file->fd, 0, SEEK_SET) < 0 ||
        fd_write_all(file->fd, slice_of(text)) < 0)
        abort();
}

/* The bound topic's policy is the last. The caller frees the text. */
static char *usual_config(void)
{
    AUTO_FREE char *text = string_format("%s    delay_seconds: %d\n", job_policies,
                                         (int)(setup.order_delay_us / SECONDS));
    AUTO_FREE char *whole =
        string_format("%s%s", text, setup.has_schema_registry ? "    format: registry\n" : "");
    AUTO_FREE char *shared = sharing_add_to_config(whole);
    return quotas_add_to_config(shared);
}

static struct config_file *file_of(const struct process *process)
{
    struct config_file *file = map_get(&files, slice_of(process->name));
    if (file)
        return file;
    map_put(&files, slice_of(process->name), file = NEW(struct config_file));
    file->fd = memfd_create("config", MFD_CLOEXEC);
    file->path = string_format("/proc/self/fd/%d", file->fd);
    AUTO_FREE char *text = usual_config();
    write_text(file, text);
    return file;
}

const char *config_path_of(const struct process *process)
{
    return file_of(process)->path;
}

bool config_has_lacked_shop(const struct process *process)
{
    return file_of(process)->drops_until_us > 0;
}

static void write_config(const struct config_file *file, enum edit edit)
{
    AUTO_JSON struct json *config = NULL;
    AUTO_FREE char *usual = usual_config();
    if (yaml_parse(slice_of(usual), &config, &(struct error){ 0 }) < 0)
        abort();
    bool is_refused = edit == EDIT_BROKEN || edit == EDIT_NEEDS_RESTART;
    struct json *topics = json_get(config, "topics");
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
        struct json *policy = json_get(topics, route->topic);
        if (!json_get(policy, "ceilings"))
            json_add(policy, "ceilings", json_new_object());
        json_put_integer(json_get(policy, "ceilings"), "max_processes",
                         is_refused ? REFUSED_CEILING : CEILING_LEAST + file->edits % CEILINGS);
    }
    if (edit == EDIT_BROKEN)
        json_put_string(json_get(topics, routes[ROUTE_BOUND].topic), "start", "never");
    if (edit == EDIT_NEEDS_RESTART)
        json_put_integer(config, "disk_cache_mb", 77);
    if (now_us() < file->drops_until_us)
        json_free(json_remove(topics, routes[ROUTE_SHOP].topic));
    AUTO_FREE char *text = json_print(config, JSON_COMPACT);
    write_text(file, text);
}

/* An outage may have the reload refused, so the operator repeats it. */
static void bring_topic_back(void *subject)
{
    struct config_file *file = subject;
    if (file->process->has_ended || now_us() < file->drops_until_us)
        return;
    if (file->adopted.has_dropped)
        reload_worker(file->process, EDIT_NOTHING, 0);
    timeline_after(REPEAT_US, bring_topic_back, file);
}

void reload_worker(struct process *process, enum edit edit, int64_t duration_us)
{
    static const char *const names[EDIT_COUNT] = {
        [EDIT_NOTHING] = "the same config",
        [EDIT_CEILING] = "another ceiling",
        [EDIT_BROKEN] = "a broken config",
        [EDIT_NEEDS_RESTART] = "a config that needs a restart",
        [EDIT_DROP_SHOP] = "a config without the topic shop",
    };
    struct config_file *file = file_of(process);
    if (edit == EDIT_BY_CHANCE)
        edit = (enum edit)chance_between(EDIT_NOTHING, EDIT_COUNT - 1);
    if (!process->signals) /* It has yet to read its config. */
        return;
    file->process = process;
    file->edits += edit == EDIT_CEILING;
    if (edit == EDIT_DROP_SHOP) {
        file->drops_until_us = now_us() + duration_us;
        timeline_at(file->drops_until_us, bring_topic_back, file);
    }
    write_config(file, edit);
    tally(TALLY_RELOAD);
    trace_headline(process->name, "FAULT: gets SIGHUP, with %s", names[edit]);
    kernel_send_sighup(process);
}

WRAP(engine_reload);
void WRAPPED(engine_reload)(struct engine *engine, struct generation *generation)
{
    struct config_file *file = file_of(current_process());
    file->adopted.ceiling =
        (int64_t)generation->policies.items[0].ceilings.amount[LIMIT_MAX_PROCESSES];
    file->adopted.has_dropped = !policies_find(&generation->policies, routes[ROUTE_SHOP].topic);
    if (file->adopted.ceiling == REFUSED_CEILING)
        fail("reload: %s adopts a config that it must refuse", current_process()->name);
    REAL(engine_reload)(engine, generation);
}

/* A guarded run counts as started from here on. */
WRAP(receipt_batch_add);
void WRAPPED(receipt_batch_add)(struct receipt_batch *batch, const char *key,
                                const struct receipt_request *request, int64_t lease_ms)
{
    struct config_file *file = file_of(current_process());
    if (request->action == RECEIPT_START)
        free(map_put(&file->at_marks, slice_of(request->run_id),
                     memory_copy(&file->adopted, sizeof file->adopted)));
    REAL(receipt_batch_add)(batch, key, request, lease_ms);
}

void check_config_is_current(const struct attempt *attempt, const struct plan *plan)
{
    const struct config_file *file = file_of(attempt->process);
    const struct job *job = attempt->job;
    const struct adoption *at_mark = map_get(&file->at_marks, slice_of(job->id));
    const struct adoption *due = at_mark ? at_mark : &file->adopted;
    if (due->ceiling != 0 && plan->sandbox.processes != due->ceiling)
        fail("reload: %s starts under a config that %s has replaced", job->id,
             attempt->process->name);
    if (due->has_dropped && job->route == ROUTE_SHOP)
        fail("reload: %s starts on %s, which has dropped its topic", job->id,
             attempt->process->name);
}

/* Scenarios. */

static void plan_reload(enum edit edit, int64_t at_us, int64_t duration_us)
{
    fault_plan((struct fault){ FAULT_RELOAD, at_us, duration_us, .hits_all = true, .edit = edit });
}

/* No run ends early or runs twice, whatever it waits for when a reload comes. */
void prepare_reload_under_load(void)
{
    use_fleet(2);
    setup.slots = 4;
    const struct expectation once = { SUCCEEDED, .starts = 1 };
    add_run(JOB_PURE, 1, 10, once);
    add_run(JOB_CHARGE, 2, 10, once);
    add_run(JOB_PURE_RETRIED, 0, 1, (struct expectation){ SUCCEEDED, .starts = 2 })->failures = 1;
    for (int i = 0; i < 200; i++)
        add_jobs(1, (struct job){ CHANCE_PICK(JOB_PURE, JOB_CHARGE, JOB_EXEC),
                                  .send_us = SEND_US + chance_between(0, 3 * SECONDS),
                                  .duration_us = 50 * MILLISECONDS, .expected = once });
    strike(FAULT_REDIS_AWAY, NULL, 5, 1);
    for (int i = 0; i < 40; i++)
        plan_reload((enum edit)chance_between(EDIT_NOTHING, EDIT_NEEDS_RESTART),
                    SEND_US + chance_between(0, 8 * SECONDS), 0);
}

static void add_shop_run(enum job_kind kind, int sent_second, int seconds, int answered_second)
{
    add_jobs(1, (struct job){ kind, ROUTE_SHOP, .send_us = sent_second * SECONDS,
                              .duration_us = seconds * SECONDS + MILLISECONDS,
                              .expected = { SUCCEEDED, 1, .by_us = answered_second * SECONDS } });
}

static int64_t committed_while_dropped;

static void note_commit(void *unused)
{
    (void)unused;
    committed_while_dropped = cluster_topic(routes[ROUTE_SHOP].topic)->logs[0].committed;
}

/* The runs that are under way finish and are committed. A later record waits for the topic. */
void prepare_topic_dropped(void)
{
    use_fleet(2);
    setup.slots = 4;
    add_shop_run(JOB_PURE, 3, 20, 25);
    add_shop_run(JOB_CHARGE, 3, 20, 25);
    plan_reload(EDIT_DROP_SHOP, 5 * SECONDS, 55 * SECONDS);
    add_shop_run(JOB_CHARGE, 10, 0, 70);
    add_quick_runs(10, 10, 12);
    timeline_at(50 * SECONDS, note_commit, NULL);
}

void verify_topic_dropped(void)
{
    if (committed_while_dropped != 2)
        fail("reload: the dropped topic is committed at %d, and not after its two runs",
             (int)committed_while_dropped);
}

/* The topic is served again long before the run that was under way has ended. */
void prepare_topic_comes_back(void)
{
    use_fleet(CHANCE_PICK(1, 2));
    setup.slots = 4;
    add_shop_run(JOB_CHARGE, 3, 60, 66);
    plan_reload(EDIT_DROP_SHOP, 5 * SECONDS, chance_scaled(MILLISECONDS, 3 * SECONDS));
    add_shop_run(JOB_PURE, 6, 0, 25);
}
