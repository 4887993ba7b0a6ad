/* Simulated processes. Each thread of one is a coroutine, which runs until it waits, and waits in
 * virtual time. A process that is killed is simply never resumed. */
#pragma once

#include "shared/base/list.h"
#include "tests/sim/timeline.h"

/* What may befall a process. The checks excuse a deviation only by a mishap that explains it. */
enum mishap {
    MISHAP_CRASH = 1 << 0,
    MISHAP_FREEZE = 1 << 1,
    MISHAP_SECOND_SIGNAL = 1 << 2,
    MISHAP_EXPULSION = 1 << 3, /* From the consumer group. */
    MISHAP_REFUSED_COMMIT = 1 << 4,
    MISHAP_KAFKA_AWAY = 1 << 5, /* This and the next include lost and late replies. */
    MISHAP_REDIS_AWAY = 1 << 6,
    MISHAP_REDIS_LOSS = 1 << 7, /* Redis has gone back in time. */
    MISHAP_STALLED_TOPIC = 1 << 8,
    MISHAP_TIMED_DRAIN = 1 << 9, /* SIGTERM with --drain-seconds. */
};
#define MISHAP_KINDS 10

struct process {
    char name[8];
    int (*main)(struct process *process);
    void (*on_end)(struct process *process); /* After its exit, or its death. */

    bool has_ended;
    int exit_status;
    int64_t started_us;
    bool has_served;    /* It has joined the consumer group. */
    int64_t stopped_us; /* When it got its first SIGTERM, or 0. */
    int unread_signals; /* Of SIGTERM. */
    bool has_unread_sighup;
    struct descriptor *signals; /* NULL until it has made a signalfd. */
    struct loop *loop;          /* NULL until it has sandboxes. */
    struct list threads;

    /* Each of these states lasts until the given time. */
    int64_t frozen_until_us, kafka_away_until_us, redis_away_until_us, disk_full_until_us;
    int64_t mishaps_until_us[MISHAP_KINDS];
};

struct thread;

/* The caller has set the first group of fields. */
void process_start(struct process *process);
void process_kill(struct process *process);
/* For a thread of the process. It does not return. */
__attribute__((noreturn)) void process_exit(int status);
/* Whether it is neither frozen nor gone. */
bool process_is_running(const struct process *process);
/* NULL while an event of the world is in hand. */
struct process *current_process(void);

void process_suffer(struct process *process, enum mishap mishap, int64_t until_us);
/* `mishaps` is a set. */
bool process_has_suffered(const struct process *process, unsigned mishaps, int64_t since_us);

struct thread *thread_start(void *(*main)(void *argument), void *argument);
struct thread *current_thread(void);
void thread_join(struct thread *thread);
void thread_sleep(int64_t duration_us);
/* Waits until thread_wake() or the deadline, which may be NEVER. */
void thread_wait(int64_t deadline_us);
/* Accepts NULL. The thread runs a random moment later, which varies the order of threads. */
void thread_wake(struct thread *thread);
/* Like a condition variable: any address serves as `condition`. */
void thread_await(const void *condition);
void thread_notify(const void *condition, bool wakes_all);
