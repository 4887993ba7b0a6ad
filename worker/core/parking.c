#include "worker/core/parking.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/budget.h"
#include "worker/core/line.h"
#include "worker/core/run.h"

/* The first of a line that cannot wait as a run sleeps for this long, and for a millisecond more
 * for each other of its topic. So however many lines a topic has, about a thousand are tried in a
 * second. */
#define NAP_LEAST_MS 250

static void review(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, parking.review);
    struct window *window = &engine->window;
    if (window->sleepy.count + window->stirred.count == 0)
        return;
    int64_t unix_ms = engine_unix_ms(engine);
    int64_t next_ms = window_wake_sleepers(window, unix_ms);
    if (next_ms < INT64_MAX)
        engine_post_after(engine, &engine->parking.alarm, next_ms - unix_ms);

    for (struct line *line; (line = window_next_stirred(window));) {
        struct ticket *first = line_first(line);
        if (first && first->awaits_turn)
            engine_post(engine, first->waiter);
    }
    engine_post(engine, &engine->scheduler.task);
    engine_post(engine, engine->on_progress);
}

static void ring(struct task *task)
{
    review(&CONTAINER_OF(task, struct parking, alarm)->review);
}

void parking_init(struct parking *parking)
{
    *parking = (struct parking){ .review.run = review, .alarm.run = ring };
}

void parking_done(struct parking *parking)
{
    task_cancel(&parking->review);
    task_cancel(&parking->alarm);
}

static bool can_park(const struct run *run)
{
    return run->engine->window.parks && run->guard.duty == DUTY_NONE && !run->broadcast &&
           !run_is_unwanted(run);
}

static bool must_go_back(const struct run *run)
{
    return run->guard.duty == DUTY_NONE && key_chain_is_ahead(run);
}

static struct next stay(struct run *run, enum wait wait, run_step *then)
{
    ticket_note_wait(run->ticket, wait, &run->task, can_park(run));
    engine_wake(run->engine);
    return run_wait(run, wait, then);
}

struct ticket *parking_dissolve(struct run *run)
{
    struct engine *engine = run->engine;
    scheduler_remove(run);
    suspect_acquit(run, false);
    struct ticket *ticket = TAKE(run->ticket);
    free(ticket->run_id);
    ticket->run_id = string_copy(run->id);
    ticket->swept = run->cancellation ? engine->cancels.edition : 0;
    engine->ports->log.set_run(NULL);
    run_free(run);
    engine_wake(engine);
    return ticket;
}

/* If the run has set itself a timer, its record sleeps at least until then. */
static int64_t end_of_nap(const struct run *run)
{
    const struct engine *engine = run->engine;
    int64_t least_ms = NAP_LEAST_MS + (int64_t)run->ticket->partition->account->sleeping_firsts;
    int64_t asked_ms = task_is_waiting(&run->task) ? run->task.due_ms - engine_now_ms(engine) : 0;
    return engine_unix_ms(engine) + (asked_ms > least_ms ? asked_ms : least_ms);
}

static struct next park_in_line(struct run *run, enum wait wait)
{
    const struct line *line = run->ticket->line;
    if (line->front.count + line->sleepers > 1 ||
        (line->parked.count > 0 && line->in_stirred.list)) {
        line_park(parking_dissolve(run), wait);
    } else {
        int64_t until_ms = end_of_nap(run);
        line_sleep(parking_dissolve(run), wait, until_ms);
    }
    return go_to(NULL);
}

/* A run that begins again may need its build checked anew, so the first of such a line would never
 * get past that check by sleeping. There is one such line for each unit of a topic. */
static bool must_stay(const struct run *run, enum wait wait)
{
    return !can_park(run) || (wait == WAIT_BUILD && line_first(run->ticket->line) == run->ticket);
}

struct next parking_wait_in_line(struct run *run, enum wait wait, const char *name, run_step *then)
{
    if (must_go_back(run))
        return go_to(key_chain_put_back);
    if (line_join(run->ticket, name) || must_stay(run, wait))
        return stay(run, wait, then);
    return park_in_line(run, wait);
}

struct next parking_queue(struct run *run, enum wait wait, const char *name, run_step *then)
{
    if (!parking_is_behind_others(run, name))
        return go_to(then);
    if (must_go_back(run))
        return go_to(key_chain_put_back);
    if (!line_join(run->ticket, name) && can_park(run))
        return park_in_line(run, wait);
    run->ticket->awaits_turn = true;
    line_stir(run->ticket->line);
    return stay(run, wait, then);
}

bool parking_is_behind_others(const struct run *run, const char *name)
{
    const struct line *line = line_find(&run->engine->window, name);
    if (line && run->ticket->line == line)
        return line_first(line) != run->ticket;
    return line && line->front.count + line->sleepers + line->parked.count > 0;
}

void parking_leave_line(struct run *run)
{
    if (!run->ticket->line)
        return;
    line_leave(run->ticket);
    engine_post(run->engine, &run->engine->parking.review);
}

void parking_wake_first(struct engine *engine, const char *name)
{
    const struct line *line = line_find(&engine->window, name);
    const struct ticket *first = line ? line_first(line) : NULL;
    if (first && first->waiter)
        engine_post(engine, first->waiter);
}

static char *name_line(const struct run *run, enum wait wait, const char *subject)
{
    return string_format("%d %s %s", (int)wait, run->policy->topic, subject);
}

struct next parking_wait(struct run *run, enum wait wait, const char *subject, run_step *then)
{
    AUTO_FREE char *name = name_line(run, wait, subject);
    return parking_wait_in_line(run, wait, name, then);
}

bool parking_is_in_line_for(const struct run *run, enum wait wait)
{
    const struct line *line = run->ticket->line;
    const char *rest = line ? text_after(line->name, text_of_integer(wait).text) : NULL;
    return rest && *rest == ' ';
}

bool parking_is_backed_up(const struct run *run, enum wait wait, const char *subject)
{
    if (run->engine->window.lines.count == 0 || run->ticket->line || !can_park(run))
        return false;
    AUTO_FREE char *name = name_line(run, wait, subject);
    const struct line *line = line_find(&run->engine->window, name);
    return line && line->parked.count > 0;
}

/* A timer goes by another clock than the time that is asked for, and so may be a little early. */
static struct next on_timer(struct run *run)
{
    struct appointment at = run->appointment;
    return parking_wait_until(run, at.wait, at.unix_ms, at.then);
}

struct next parking_wait_until(struct run *run, enum wait wait, int64_t unix_ms, run_step *then)
{
    int64_t left_ms = unix_ms - engine_unix_ms(run->engine);
    if (left_ms <= 0 || run->cancellation)
        return go_to(then);
    if (must_go_back(run))
        return go_to(key_chain_put_back);
    parking_leave_line(run);
    if (can_park(run) && !budget_has_room_to_wait(run->ticket, WAITER_FOR_TIME)) {
        line_sleep(parking_dissolve(run), wait, unix_ms);
        return go_to(NULL);
    }
    run->appointment = (struct appointment){ wait, unix_ms, then };
    engine_post_after(run->engine, &run->task, left_ms);
    return stay(run, wait, on_timer);
}
