#include "tests/sim/kernel.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "shared/base/memory.h"
#include "tests/sim/chance.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"

/* Above every descriptor of the real kernel. */
#define FIRST_FD (1 << 24)
#define BOOT_US (1000 * SECONDS)

static struct descriptor **descriptors;
static size_t descriptor_count;

struct descriptor *descriptor_new(void *owner)
{
    struct descriptor *descriptor = NEW(struct descriptor);
    *descriptor = (struct descriptor){ .fd = FIRST_FD + (int)descriptor_count, .owner = owner };
    descriptors = memory_resize(descriptors, descriptor_count + 1, sizeof(struct descriptor *));
    return descriptors[descriptor_count++] = descriptor;
}

struct descriptor *descriptor_find(int fd)
{
    return fd < FIRST_FD ? NULL : descriptors[fd - FIRST_FD];
}

void descriptor_set_readable(struct descriptor *descriptor)
{
    descriptor->is_readable = true;
    thread_wake(descriptor->epoll ? descriptor->epoll->waiter : descriptor->waiter);
}

static void stop_watching(struct descriptor *descriptor)
{
    link_remove(&descriptor->in_epoll);
    descriptor->epoll = NULL;
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor->is_closed)
        fail("a descriptor is closed twice");
    descriptor->is_closed = true;
    stop_watching(descriptor);
}

WRAP(close);
int WRAPPED(close)(int fd)
{
    if (!descriptor_find(fd))
        return REAL(close)(fd);
    descriptor_close(descriptor_find(fd));
    return 0;
}

/* Time and entropy. */

WRAP(clock_gettime);
int WRAPPED(clock_gettime)(clockid_t clock, struct timespec *ret_time)
{
    if (!report) /* The simulator's own process. */
        return REAL(clock_gettime)(clock, ret_time);
    int64_t time_us = clock == CLOCK_MONOTONIC ? BOOT_US + now_us() : unix_us_at(now_us());
    *ret_time = (struct timespec){ time_us / SECONDS, time_us % SECONDS * 1000 };
    return 0;
}

WRAP(nanosleep);
int WRAPPED(nanosleep)(const struct timespec *duration, struct timespec *ret_left)
{
    (void)ret_left;
    thread_sleep(duration->tv_sec * SECONDS + duration->tv_nsec / 1000);
    return 0;
}

WRAP(getentropy);
int WRAPPED(getentropy)(void *ret_bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)ret_bytes)[i] = (unsigned char)chance_bits();
    return 0;
}

/* Threads. Mutexes stay real: no thread waits while it holds one, so none is ever contended. */

WRAP(pthread_create);
int WRAPPED(pthread_create)(pthread_t *ret_thread, const pthread_attr_t *attributes,
                            void *(*main)(void *), void *argument)
{
    (void)attributes;
    *ret_thread = (pthread_t)thread_start(main, argument);
    return 0;
}

WRAP(pthread_join);
int WRAPPED(pthread_join)(pthread_t thread, void **ret_value)
{
    (void)ret_value;
    thread_join((struct thread *)thread); /* NOLINT(performance-no-int-to-ptr) */
    return 0;
}

WRAP(pthread_cond_wait);
int WRAPPED(pthread_cond_wait)(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    pthread_mutex_unlock(mutex);
    thread_await(condition);
    return pthread_mutex_lock(mutex);
}

WRAP(pthread_cond_signal);
int WRAPPED(pthread_cond_signal)(pthread_cond_t *condition)
{
    thread_notify(condition, false);
    return 0;
}

WRAP(pthread_cond_broadcast);
int WRAPPED(pthread_cond_broadcast)(pthread_cond_t *condition)
{
    thread_notify(condition, true);
    return 0;
}

WRAP(_exit);
void WRAPPED(_exit)(int status)
{
    process_exit(status);
}

/* Signals. Only SIGTERM and SIGHUP exist. */

void kernel_send_sigterm(struct process *process)
{
    if (process->stopped_us == 0)
        process->stopped_us = now_us();
    process->unread_signals++;
    if (process->signals)
        descriptor_set_readable(process->signals);
}

void kernel_send_sighup(struct process *process)
{
    process->has_unread_sighup = true;
    descriptor_set_readable(process->signals);
}

WRAP(signalfd);
int WRAPPED(signalfd)(int fd, const sigset_t *mask, int flags)
{
    (void)fd, (void)mask, (void)flags;
    struct process *process = current_process();
    process->signals = descriptor_new(NULL);
    process->signals->is_readable = process->unread_signals > 0;
    return process->signals->fd;
}

/* A simulation must still end on a real Ctrl-C. */
WRAP(sigprocmask);
int WRAPPED(sigprocmask)(int how, const sigset_t *mask, sigset_t *ret_old)
{
    (void)how, (void)mask, (void)ret_old;
    return 0;
}

WRAP(read);
ssize_t WRAPPED(read)(int fd, void *ret_bytes, size_t size)
{
    if (!descriptor_find(fd))
        return REAL(read)(fd, ret_bytes, size);
    struct process *process = current_process();
    bool is_sighup = process->has_unread_sighup;
    if (!is_sighup && process->unread_signals == 0) {
        errno = EAGAIN;
        return -1;
    }
    process->has_unread_sighup = false;
    process->unread_signals -= !is_sighup;
    process->signals->is_readable = process->unread_signals > 0;
    *(struct signalfd_siginfo *)ret_bytes =
        (struct signalfd_siginfo){ .ssi_signo = is_sighup ? SIGHUP : SIGTERM };
    return sizeof(struct signalfd_siginfo);
}

/* Waiting for descriptors. */

WRAP(eventfd);
int WRAPPED(eventfd)(unsigned count, int flags)
{
    (void)count, (void)flags;
    return descriptor_new(NULL)->fd;
}

WRAP(eventfd_write);
int WRAPPED(eventfd_write)(int fd, eventfd_t count)
{
    (void)count;
    descriptor_set_readable(descriptor_find(fd));
    return 0;
}

WRAP(eventfd_read);
int WRAPPED(eventfd_read)(int fd, eventfd_t *ret_count)
{
    *ret_count = descriptor_find(fd)->is_readable;
    descriptor_find(fd)->is_readable = false;
    return 0;
}

static void await_readable(struct descriptor *descriptor, int timeout_ms)
{
    descriptor->waiter = current_thread();
    thread_wait(timeout_ms < 0 ? NEVER : now_us() + timeout_ms * MILLISECONDS);
    descriptor->waiter = NULL;
}

/* Not WRAP(), as some releases of glibc declare that poll() never reads its first argument. */
int __wrap_poll(struct pollfd *wanted, nfds_t count, int timeout_ms);
int __real_poll(struct pollfd *wanted, nfds_t count, int timeout_ms);
int WRAPPED(poll)(struct pollfd *wanted, nfds_t count, int timeout_ms)
{
    struct descriptor *descriptor = count == 1 ? descriptor_find(wanted->fd) : NULL;
    if (!descriptor)
        return REAL(poll)(wanted, count, timeout_ms);
    if (!descriptor->is_readable && timeout_ms != 0)
        await_readable(descriptor, timeout_ms);
    wanted->revents = descriptor->is_readable ? POLLIN : 0;
    return descriptor->is_readable;
}

WRAP(epoll_create1);
int WRAPPED(epoll_create1)(int flags)
{
    (void)flags;
    return descriptor_new(NULL)->fd;
}

WRAP(epoll_ctl);
int WRAPPED(epoll_ctl)(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (!descriptor) {
        errno = EPERM; /* The real descriptors here are regular files. */
        return -1;
    }
    stop_watching(descriptor);
    if (operation == EPOLL_CTL_DEL)
        return 0;
    descriptor->epoll = descriptor_find(epoll_fd);
    descriptor->data = event->data;
    list_append(&descriptor->epoll->watched, &descriptor->in_epoll);
    return 0;
}

static int list_ready(const struct descriptor *epoll, struct epoll_event *events, int room)
{
    int count = 0;
    LIST_FOR_EACH(descriptor, &epoll->watched, struct descriptor, in_epoll) {
        if (!descriptor->is_readable || count == room)
            continue;
        int place = chance_index(count + 1); /* The order is random. */
        if (place < count)
            events[count] = events[place];
        events[place] = (struct epoll_event){ EPOLLIN, descriptor->data };
        count++;
    }
    return count;
}

/* Every turn of a loop takes a moment, so time passes even for a loop that never sleeps. */
WRAP(epoll_wait);
int WRAPPED(epoll_wait)(int epoll_fd, struct epoll_event *events, int room, int timeout_ms)
{
    struct descriptor *epoll = descriptor_find(epoll_fd);
    if (timeout_ms == 0 || list_ready(epoll, events, room) > 0)
        thread_sleep(chance_between(5, 100));
    else
        await_readable(epoll, timeout_ms);
    return list_ready(epoll, events, room);
}
