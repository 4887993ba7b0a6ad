/* The sink of `once`. A result waits until those of all earlier lines are printed. */
#include <stdlib.h>

#include "shared/base/file.h"
#include "worker/kafka/sink.h"

struct printer {
    struct sink sink;
    int fd;
    struct map held; /* Letters, by the address of their ticket. */
    const struct partition *partition;
    struct task print;
};

static struct slice key_of(const struct ticket *const *ticket)
{
    return (struct slice){ (const char *)ticket, sizeof(const struct ticket *) };
}

static void print_next(struct task *task)
{
    struct printer *self = CONTAINER_OF(task, struct printer, print);
    if (self->held.count == 0)
        return;
    const struct ticket *oldest =
        LIST_FIRST(&self->partition->unfinished, struct ticket, in_unfinished);
    struct letter *letter = map_remove(&self->held, key_of(&oldest));
    if (!letter)
        return;

    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_slice(&line, letter->record.value);
    buffer_add_char(&line, '\n');
    if (fd_write_all(self->fd, buffer_slice(&line)) < 0) {
        struct error err;
        error_record(&err, ERR_SYSTEM, errno, "print a result");
        loop_fail(self->sink.loop, &err);
    }
    /* In this order, so that the ticket is finished before the next look. */
    loop_post(self->sink.loop, letter->done);
    loop_post(self->sink.loop, task);
}

static void audit(struct sink *sink, const struct json *event, struct task *done, bool is_urgent)
{
    (void)event, (void)is_urgent;
    loop_post(sink->loop, done);
}

static void send_letter(struct sink *sink, struct letter *letter)
{
    struct printer *self = CONTAINER_OF(sink, struct printer, sink);
    letter->delivery.outcome = DELIVERY_ACKNOWLEDGED;
    if (!letter->answers) {
        loop_post(sink->loop, letter->done);
        return;
    }
    self->partition = letter->answers->partition;
    map_put(&self->held, key_of(&letter->answers), letter);
    loop_post(sink->loop, &self->print);
}

static void destroy(struct sink *sink)
{
    struct printer *self = CONTAINER_OF(sink, struct printer, sink);
    task_cancel(&self->print);
    map_done(&self->held);
    key_order_done(&sink->order);
    free(self);
}

struct sink *sink_new_printer(struct loop *loop, int fd)
{
    struct printer *self = NEW(struct printer);
    *self =
        (struct printer){ { audit, send_letter, destroy, .loop = loop, .on_skip = &self->print },
                          fd,
                          .print.run = print_next };
    return &self->sink;
}
