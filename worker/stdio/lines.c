#include "worker/stdio/lines.h"

#include "shared/base/clock.h"
#include "shared/base/file.h"

/* The window needs offsets that rise, so it knows a record by its line. The record keeps the offset
 * that it states, as its run id and its result have that. */
static void offer(struct lines *lines, struct kafka_record *record)
{
    int64_t stated = record->offset;
    record->offset = lines->file.line;
    partition_offer(lines->partition, record, clock_monotonic_us());
    record->offset = stated;
}

/* The descriptor is shared with other processes, so it stays blocking, and is read only once each
 * time that it is ready. */
static int read_chunk(struct lines *lines, struct error *err)
{
    AUTO_BUFFER struct buffer chunk = { 0 };
    if (fd_read_some(lines->fd, 64 * KIB, &chunk) < 0)
        return errno == EAGAIN ? 0 : error_errno(err, ERR_SYSTEM, "read the requests");
    /* The requests before a fault in the encoding still count. */
    int fed = record_file_feed(&lines->file, buffer_slice(&chunk), err);
    int status;
    for (struct kafka_record *record; (status = record_file_next(&lines->file, &record, err)) > 0;)
        offer(lines, record);
    return fed < 0 || status < 0 ? error_wrap(err, err->code, "standard input") : 0;
}

static void read_more(struct watch *watch)
{
    struct lines *lines = CONTAINER_OF(watch, struct lines, readable);
    if (!lines->at_end)
        lines->has_failed = read_chunk(lines, &lines->failure) < 0;
    lines->at_end = lines->has_failed || lines->file.items.at_end;
    lines->engine->window.has_ended = lines->at_end;
    engine_wake(lines->engine);
}

static void review(struct task *task)
{
    struct lines *lines = CONTAINER_OF(task, struct lines, review);
    struct loop *loop = lines->engine->loop;
    bool wants_more = !lines->at_end && !lines->partition->is_full;
    if (!lines->is_file && lines->is_watched != wants_more) {
        lines->is_file = loop_watch(loop, &lines->readable, wants_more ? EPOLLIN : 0) < 0;
        lines->is_watched = wants_more;
    }
    if (lines->is_file && wants_more)
        read_more(&lines->readable);
    if (!lines->at_end || lines->partition->ledger.unfinished > 0)
        return;
    if (lines->has_failed)
        loop_fail(loop, &lines->failure);
    else
        loop_post(loop, TAKE(lines->done));
}

void lines_start(struct lines *lines)
{
    struct engine *engine = lines->engine;
    lines->partition = window_add(&engine->window, lines->file.policy->topic, 0, 1);
    lines->readable = (struct watch){ read_more, lines->fd };
    lines->review.run = review;
    engine->on_progress = &lines->review;
    engine_wake(engine);
}

void lines_done(struct lines *lines)
{
    task_cancel(&lines->review);
    record_file_done(&lines->file);
}
