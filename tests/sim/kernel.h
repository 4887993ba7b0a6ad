/* The system calls of a simulated process: clocks, entropy, threads, signals and descriptors. The
 * worker's own event loop and thread pools run on top of these. */
#pragma once

#include <sys/epoll.h>

#include "tests/sim/process.h"

/* All that the kernel knows of a descriptor is whether it is readable. */
struct descriptor {
    int fd;
    void *owner; /* The model that stands behind it, if any. */
    bool is_readable, is_closed;
    struct thread *waiter;

    struct list watched;      /* By an epoll descriptor. */
    struct descriptor *epoll; /* The one that watches this descriptor, or NULL. */
    struct link in_epoll;
    epoll_data_t data;
};

struct descriptor *descriptor_new(void *owner);
/* NULL for a descriptor of the real kernel. */
struct descriptor *descriptor_find(int fd);
void descriptor_set_readable(struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

void kernel_send_sigterm(struct process *process);
/* The process must have made its signalfd. */
void kernel_send_sighup(struct process *process);
