#include "worker/process/reload.h"

#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/settings/password.h"
#include "worker/environment/registry.h"
#include "worker/process/worker_events.h"

static void report_refusal(const struct worker *worker, struct error *cause)
{
    password_hide_in_urls(cause->message);
    log_error("the reload is refused, and the old config stays: %s", cause->message);
    AUTO_BUFFER struct buffer message = { 0 };
    text_add_printable(&message, slice_of(cause->message));
    AUTO_JSON struct json *event =
        worker_event_new("reload_refused", worker->host, worker->services);
    json_put_string(event, "message", buffer_text(&message));
    sink_audit(worker->host->engine.sink, event, NULL);
    worker->host->engine.meter.was_reload_refused = true;
}

static void add_topics(struct buffer *text, const char *verb, const struct strings *topics)
{
    AUTO_FREE char *list = strings_join(topics, ", ");
    if (topics->count > 0)
        buffer_printf(text, "; %s %s", verb, list);
}

/* The caller frees the text. */
static char *describe_changes(const struct policies *before, const struct policies *after)
{
    AUTO_STRINGS struct strings added = { 0 };
    AUTO_STRINGS struct strings changed = { 0 };
    AUTO_STRINGS struct strings dropped = { 0 };
    for (const struct policy *new = after->items; new < after->items + after->count; new ++) {
        const struct policy *old = policies_find(before, new->topic);
        if (!old || !text_equal(old->digest.text, new->digest.text))
            strings_add(old ? &changed : &added, new->topic);
    }
    for (size_t i = 0; i < before->count; i++)
        if (!policies_find(after, before->items[i].topic))
            strings_add(&dropped, before->items[i].topic);

    struct buffer text = { 0 };
    add_topics(&text, "added", &added);
    add_topics(&text, "dropped", &dropped);
    add_topics(&text, "changed the policy of", &changed);
    if (text.size == 0)
        buffer_add_text(&text, "; no policy has changed");
    return buffer_take_text(&text);
}

static int adopt(struct reload *reload, struct error *err)
{
    struct host *host = reload->worker.host;
    struct candidate *candidate = reload->candidate;
    if (reload->is_closed)
        return error_set(err, ERR_SYSTEM, "the worker is stopping");
    if (err->code != ERR_NONE)
        return -1;
    AUTO_FREE char *changes =
        describe_changes(host_policies(host), &candidate->draft.config->generation.policies);
    if (candidate_adopt(candidate, err) < 0)
        return -1;
    log_info("reloaded the config%s", changes);
    host->engine.meter.was_reload_refused = false;
    return 0;
}

static void submit(struct reload *reload, void (*work)(struct chore *chore), struct task *done)
{
    reload->chore = (struct chore){ .work = work, .done = done };
    pool_submit(reload->pool, &reload->chore);
}

static void on_cleaned(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, cleaned);
    reload->is_busy = false;
    if (reload->is_asked_again)
        reload_ask(reload);
}

static void clean_up(struct chore *chore)
{
    struct reload *reload = CONTAINER_OF(chore, struct reload, chore);
    candidate_done(reload->candidate);
    free(TAKE(reload->candidate));
}

static void on_retired(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, retired);
    submit(reload, clean_up, &reload->cleaned);
}

static void on_prepared(struct task *task)
{
    struct reload *reload = CONTAINER_OF(task, struct reload, prepared);
    if (adopt(reload, &reload->failure) < 0) {
        candidate_refuse(reload->candidate);
        report_refusal(&reload->worker, &reload->failure);
    }
    if (reload->candidate->registry)
        registry_retire(reload->candidate->registry, &reload->retired);
    else
        on_retired(&reload->retired);
}

static void prepare(struct chore *chore)
{
    struct reload *reload = CONTAINER_OF(chore, struct reload, chore);
    if (candidate_prepare(reload->candidate, &reload->failure) == 0)
        reload->failure.code = ERR_NONE;
}

void reload_ask(struct reload *reload)
{
    reload->is_asked_again = reload->is_busy && !reload->is_closed;
    if (reload->is_closed)
        log_warning("the worker is stopping, so it does not reload its config");
    if (reload->is_closed || reload->is_busy)
        return;

    struct error err;
    if (!reload->pool && pool_new(reload->worker.host->engine.loop, 1, &reload->pool, &err) < 0) {
        report_refusal(&reload->worker, &err);
        return;
    }
    reload->is_busy = true;
    reload->prepared.run = on_prepared;
    reload->retired.run = on_retired;
    reload->cleaned.run = on_cleaned;
    reload->candidate = NEW(struct candidate);
    *reload->candidate =
        (struct candidate){ &reload->worker, .is_interrupted = &reload->is_closed };
    submit(reload, prepare, &reload->prepared);
}

void reload_close(struct reload *reload)
{
    reload->is_closed = true;
    if (reload->pool)
        reader_interrupt(&reload->worker.host->reader);
}

void reload_stop(struct reload *reload)
{
    reload_close(reload);
    pool_free(TAKE(reload->pool));
}

void reload_done(struct reload *reload)
{
    task_cancel(&reload->prepared);
    task_cancel(&reload->retired);
    task_cancel(&reload->cleaned);
    if (reload->candidate)
        clean_up(&reload->chore);
}
