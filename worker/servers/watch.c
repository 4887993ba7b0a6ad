#include "worker/servers/watch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/peers.h"
#include "shared/base/text.h"
#include "shared/redis/topology.h"
#include "worker/servers/known.h"
#include "worker/servers/names.h"

/* Short, as a server that is silent holds up the questions to the others, and the worker's end. */
#define QUESTION_PATIENCE_MS 1000
/* Runs wait for the first survey, so it should miss nothing on a host that is busy starting. */
#define FIRST_PATIENCE_MS 5000

struct server_watch {
    struct loop *loop;
    struct sandboxes *sandboxes;
    struct watch wake;
    struct strings known;
    struct task due, surveyed;
    struct pool *pool;
    atomic_bool is_ending;

    struct chore chore; /* Owns the rest while it is under way. */
    int patience_ms;
    struct strings configured;
    struct server_sources sources;
    struct kafka_inspector *kafka;
    struct strings unresolved; /* The names that had no address in the last survey. */
};

DEFINE_AUTO(struct server_watch *, server_watch_free)

static void take_addresses(struct watch *wake)
{
    struct server_watch *watch = CONTAINER_OF(wake, struct server_watch, wake);
    eventfd_t count;
    eventfd_read(wake->fd, &count);
    AUTO_STRINGS struct strings seen = { 0 };
    peers_take(&seen);

    bool has_news = false;
    for (size_t i = 0; i < seen.count; i++) {
        enum sighting sighting = known_servers_add(&watch->known, seen.items[i]);
        has_news |= sighting != SIGHTING_KNOWN;
        if (sighting == SIGHTING_CROWDS_OUT)
            log_warning("the fleet's servers have had more than %d addresses, so runs may reach "
                        "the one that was unseen longest; name their subnets in --deny-network",
                        KNOWN_SERVERS_MAX);
        if (sighting != SIGHTING_KNOWN)
            log_debug("runs are kept from %s, a server of the fleet", seen.items[i]);
    }
    if (has_news)
        sandboxes_deny(watch->sandboxes, &watch->known);
}

/* The names of one survey. */
struct survey {
    struct server_watch *watch;
    struct strings names;
    size_t looked_up;
    struct strings unresolved;
};

static bool is_repeated(const struct survey *survey, size_t index)
{
    return strings_contain(&(struct strings){ survey->names.items, index },
                           survey->names.items[index]);
}

static void look_up_new_names(struct survey *survey)
{
    const struct server_watch *watch = survey->watch;
    for (; survey->looked_up < survey->names.count && !watch->is_ending; survey->looked_up++) {
        const char *name = survey->names.items[survey->looked_up];
        struct error err;
        if (is_repeated(survey, survey->looked_up) || server_name_look_up(name, &err) == 0)
            continue;
        strings_add(&survey->unresolved, name);
        if (!strings_contain(&watch->unresolved, name))
            log_warning("%s. Its earlier addresses stay denied", err.message);
    }
}

/* The URLs of blobs and builds are that of the receipts unless they are given. */
static bool repeats_a_url(const struct server_sources *sources, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (sources->redis[i] &&
            text_equal(sources->redis[i]->label, sources->redis[index]->label) &&
            text_equal(sources->redis[i]->master, sources->redis[index]->master))
            return true;
    return false;
}

/* What one source tells is passed on before the next is asked, which may be silent. */
static void take_survey(struct chore *chore)
{
    struct server_watch *watch = CONTAINER_OF(chore, struct server_watch, chore);
    const struct server_sources *sources = &watch->sources;
    struct survey survey = { .watch = watch };
    strings_add_all(&survey.names, &watch->configured);
    look_up_new_names(&survey);
    if (watch->kafka && !watch->is_ending)
        kafka_inspector_brokers(watch->kafka, watch->patience_ms, &survey.names);
    look_up_new_names(&survey);
    for (size_t i = 0; i < ARRAY_LENGTH(sources->redis) && !watch->is_ending; i++) {
        if (sources->redis[i] && !repeats_a_url(sources, i))
            redis_list_servers(sources->redis[i], watch->patience_ms, &survey.names);
        look_up_new_names(&survey);
    }
    strings_done(&survey.names);
    strings_done(&watch->unresolved);
    watch->unresolved = survey.unresolved;
}

static void begin_survey(struct task *task)
{
    struct server_watch *watch = CONTAINER_OF(task, struct server_watch, due);
    watch->patience_ms = QUESTION_PATIENCE_MS;
    watch->chore = (struct chore){ .work = take_survey, .done = &watch->surveyed };
    pool_submit(watch->pool, &watch->chore);
}

static void plan_survey(struct task *task)
{
    struct server_watch *watch = CONTAINER_OF(task, struct server_watch, surveyed);
    loop_post_after(watch->loop, &watch->due, SERVER_SURVEY_INTERVAL_MS);
}

int server_watch_open(const struct settings *settings, struct server_watch **ret_watch,
                      struct error *err)
{
    AUTO(server_watch_free) struct server_watch *watch = NEW(struct server_watch);
    watch->wake = (struct watch){ take_addresses, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
    watch->due.run = begin_survey;
    watch->surveyed.run = plan_survey;
    if (watch->wake.fd < 0)
        return error_errno(err, ERR_SYSTEM, "make an eventfd");
    peers_watch(watch->wake.fd);
    if (server_names_read(settings, &watch->configured, err) < 0)
        return -1;
    for (size_t i = 0; i < watch->configured.count; i++)
        if (server_name_look_up(watch->configured.items[i], err) < 0)
            return -1;
    *ret_watch = TAKE(watch);
    return 0;
}

int server_watch_survey(struct server_watch *watch, struct loop *loop,
                        const struct server_sources *sources, struct error *err)
{
    watch->loop = loop;
    watch->sources = *sources;
    watch->patience_ms = FIRST_PATIENCE_MS;
    if (pool_new(loop, 1, &watch->pool, err) < 0 ||
        (sources->kafka &&
         kafka_inspector_open(sources->kafka, sources->group, &watch->kafka, err) < 0))
        return -1;
    if (sources->kafka) /* Otherwise there are only the names that were just looked up. */
        take_survey(&watch->chore);
    return 0;
}

void server_watch_follow(struct server_watch *watch, struct sandboxes *sandboxes,
                         const struct server_sources *sources)
{
    watch->sandboxes = sandboxes;
    watch->sources = *sources;
    take_addresses(&watch->wake);
    loop_watch(watch->loop, &watch->wake, EPOLLIN);
    plan_survey(&watch->surveyed);
}

int server_watch_start(struct server_watch *watch, struct loop *loop, struct sandboxes *sandboxes,
                       const struct server_sources *sources, struct error *err)
{
    if (!watch)
        return 0;
    if (server_watch_survey(watch, loop, sources, err) < 0)
        return -1;
    server_watch_follow(watch, sandboxes, sources);
    return 0;
}

void server_watch_free(struct server_watch *watch)
{
    if (!watch)
        return;
    watch->is_ending = true;
    pool_free(watch->pool);
    peers_watch(-1);
    task_cancel(&watch->due);
    task_cancel(&watch->surveyed);
    kafka_inspector_free(watch->kafka);
    fd_close(&watch->wake.fd);
    strings_done(&watch->known);
    strings_done(&watch->configured);
    strings_done(&watch->unresolved);
    free(watch);
}
