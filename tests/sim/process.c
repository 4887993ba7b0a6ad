#include "tests/sim/process.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "shared/base/memory.h"
#include "tests/sim/chance.h"

#define STACK_BYTES MIB
#define GUARD_BYTES (64 * KIB)

struct context {
    ucontext_t registers;
    const void *stack;
    size_t stack_size;
};

struct thread {
    struct link link;
    struct process *process;
    struct context context;
    void *(*main)(void *argument);
    void *argument;
    int64_t wake_us;
    const void *condition;
    bool has_ended;
};

static struct context world;
static struct thread *running;

/* AddressSanitizer has to be told of each change of stack. */
static void note_departure(const struct context *to)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(NULL, to->stack, to->stack_size);
#endif
    (void)to;
}

static void note_arrival(bool is_from_world)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(NULL, is_from_world ? &world.stack : NULL,
                                    is_from_world ? &world.stack_size : NULL);
#endif
    (void)is_from_world;
}

/* Not swapcontext(), which AddressSanitizer replaces by a slow one that warns. */
static void switch_context(struct context *from, const struct context *to)
{
    volatile bool is_back = false;
    getcontext(&from->registers);
    if (!is_back) {
        is_back = true;
        note_departure(to);
        setcontext(&to->registers);
    }
    note_arrival(from != &world);
}

static void resume(void *subject);

static void wake_at(struct thread *thread, int64_t moment_us)
{
    thread->wake_us = moment_us;
    if (moment_us != NEVER)
        timeline_at(moment_us, resume, thread);
}

static void resume(void *subject)
{
    struct thread *thread = subject;
    struct process *process = thread->process;
    if (process->has_ended || thread->has_ended || thread->wake_us > now_us())
        return;
    if (!process_is_running(process)) {
        wake_at(thread, process->frozen_until_us + chance_between(0, 2 * MILLISECONDS));
        return;
    }
    running = thread;
    switch_context(&world, &thread->context);
    running = NULL;
    if (process->has_ended)
        process->on_end(process);
}

void thread_wait(int64_t deadline_us)
{
    wake_at(running, deadline_us);
    switch_context(&running->context, &world);
}

void thread_wake(struct thread *thread)
{
    int64_t moment_us = now_us() + chance_between(5, 100);
    if (thread && moment_us < thread->wake_us)
        wake_at(thread, moment_us);
}

void thread_sleep(int64_t duration_us)
{
    for (int64_t end_us = now_us() + duration_us; now_us() < end_us;)
        thread_wait(end_us);
}

void thread_await(const void *condition)
{
    for (running->condition = condition; running->condition;)
        thread_wait(NEVER);
}

void thread_notify(const void *condition, bool wakes_all)
{
    LIST_FOR_EACH(thread, &running->process->threads, struct thread, link) {
        if (thread->condition != condition)
            continue;
        thread->condition = NULL;
        thread_wake(thread);
        if (!wakes_all)
            return;
    }
}

void thread_join(struct thread *thread)
{
    while (!thread->has_ended)
        thread_await(thread);
}

static void enter_thread(void)
{
    note_arrival(true);
    running->main(running->argument);
    running->has_ended = true;
    thread_notify(running, true);
    thread_wait(NEVER);
}

static struct thread *add_thread(struct process *process, void *(*main)(void *), void *argument)
{
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) < 0)
        abort();
    struct thread *thread = NEW(struct thread);
    *thread = (struct thread){ .process = process,
                               .context = { .stack = stack, .stack_size = STACK_BYTES },
                               .main = main,
                               .argument = argument,
                               .wake_us = NEVER };
    ucontext_t *registers = &thread->context.registers;
    getcontext(registers);
    registers->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
    makecontext(registers, enter_thread, 0);
    list_append(&process->threads, &thread->link);
    thread_wake(thread);
    return thread;
}

struct thread *thread_start(void *(*main)(void *argument), void *argument)
{
    return add_thread(running->process, main, argument);
}

struct thread *current_thread(void)
{
    return running;
}

struct process *current_process(void)
{
    return running ? running->process : NULL;
}

void process_exit(int status)
{
    running->process->has_ended = true;
    running->process->exit_status = status;
    thread_wait(NEVER);
    abort();
}

static void *enter_process(void *argument)
{
    struct process *process = argument;
    process_exit(process->main(process));
}

void process_start(struct process *process)
{
    process->started_us = now_us();
    add_thread(process, enter_process, process);
}

void process_kill(struct process *process)
{
    process->has_ended = true;
    process_suffer(process, MISHAP_CRASH, NEVER);
    process->on_end(process);
}

bool process_is_running(const struct process *process)
{
    return !process->has_ended && now_us() >= process->frozen_until_us;
}

void process_suffer(struct process *process, enum mishap mishap, int64_t until_us)
{
    int64_t *known_us = &process->mishaps_until_us[__builtin_ctz(mishap)];
    if (until_us > *known_us)
        *known_us = until_us;
}

bool process_has_suffered(const struct process *process, unsigned mishaps, int64_t since_us)
{
    for (int i = 0; i < MISHAP_KINDS; i++)
        if (mishaps >> i & 1 && process->mishaps_until_us[i] > 0 &&
            process->mishaps_until_us[i] >= since_us)
            return true;
    return false;
}
