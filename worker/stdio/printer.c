#include "worker/stdio/printer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/policy/skip_cause.h"
#include "worker/core/fanout.h"
#include "worker/loop/loop.h"

struct printer {
    struct sink sink;
    struct loop *loop;
    int fd;
    struct map held; /* Results that wait for earlier ones, by the address of their ticket. */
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
    const struct ledger_entry *entry = ledger_next(&self->partition->ledger, NULL);
    const struct fanout *fanout = fanout_of(self->partition, entry);
    const struct ticket *oldest = fanout ? fanout_first_open(fanout) : entry->ticket;
    struct outgoing *outgoing = map_remove(&self->held, key_of(&oldest));
    if (!outgoing)
        return;

    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_slice(&line, outgoing->record.value);
    buffer_add_char(&line, '\n');
    if (fd_write_all(self->fd, buffer_slice(&line)) < 0) {
        struct error err;
        error_record(&err, ERR_SYSTEM, errno, "print a result");
        loop_fail(self->loop, &err);
    }
    /* In this order, so that the ticket is finished before the next look. */
    loop_post(self->loop, outgoing->done);
    loop_post(self->loop, task);
}

static void audit(struct sink *sink, const struct json *event, struct task *done, bool is_urgent)
{
    (void)event, (void)is_urgent;
    loop_post(CONTAINER_OF(sink, struct printer, sink)->loop, done);
}

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    struct printer *self = CONTAINER_OF(sink, struct printer, sink);
    outgoing->delivery.outcome = DELIVERY_ACKNOWLEDGED;
    if (!outgoing->answers) {
        loop_post(self->loop, outgoing->done);
        return;
    }
    self->partition = outgoing->answers->partition;
    map_put(&self->held, key_of(&outgoing->answers), outgoing);
    loop_post(self->loop, &self->print);
}

static void note_skip(struct sink *sink, const struct ticket *ticket, const struct binding *binding)
{
    struct printer *self = CONTAINER_OF(sink, struct printer, sink);
    DONE(bound_record_done) struct bound_record record;
    AUTO_STRINGS struct strings causes = { 0 };
    if (bound_record_open(binding, ticket->record, &record, &(struct error){ 0 }) == 0)
        skip_explain(binding, &record, &causes);
    for (size_t i = 0; i < causes.count; i++)
        log_info("line %" PRId64 "%s: %s", ticket->offset, i == 0 ? " is skipped" : "",
                 causes.items[i]);
    loop_post(self->loop, &self->print);
}

static void destroy(struct sink *sink)
{
    struct printer *self = CONTAINER_OF(sink, struct printer, sink);
    task_cancel(&self->print);
    map_done(&self->held);
    free(self);
}

struct sink *sink_new_printer(struct loop *loop, int fd)
{
    struct printer *self = NEW(struct printer);
    *self = (struct printer){ { audit, send_record, destroy, .note_skip = note_skip,
                                .on_fanout = &self->print },
                              loop,
                              fd,
                              .print.run = print_next };
    return &self->sink;
}
