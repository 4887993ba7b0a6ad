#include "worker/stdio/lines.h"

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/record/topics.h"

/* The indentation of a pretty-printed request may make it this long. */
#define INDENTED_BYTES_MAX (8 * MIB)

/* No JSON string spans lines, so this changes no value. It keeps enough of a request that is still
 * too large to have that refused. */
static void add_without_indentation(struct buffer *out, struct slice text)
{
    bool is_line_start = false;
    for (size_t i = 0; i < text.size && out->size <= RECORD_BYTES_MAX; i++) {
        char byte = text.data[i];
        if (!is_line_start || (byte != ' ' && byte != '\t')) {
            buffer_add_char(out, byte);
            is_line_start = byte == '\n';
        }
    }
}

static void offer(struct lines *lines, const struct sequence_item *item)
{
    AUTO_BUFFER struct buffer shorter = { 0 };
    if (item->text.size > RECORD_BYTES_MAX)
        add_without_indentation(&shorter, item->text);
    int64_t line = (int64_t)item->line;
    lines->last_offset = line > lines->last_offset ? line : lines->last_offset + 1;
    const struct kafka_record record = {
        .topic = lines->partition->topic,
        .offset = lines->last_offset,
        .value = shorter.size > 0 ? buffer_slice(&shorter) : item->text,
    };
    partition_offer(lines->partition, kafka_record_copy(&record), clock_monotonic_us());
}

/* The descriptor is shared with other processes, so it stays blocking, and is read only once each
 * time that it is ready. */
static int read_chunk(struct lines *lines, struct error *err)
{
    AUTO_BUFFER struct buffer chunk = { 0 };
    if (fd_read_some(lines->fd, 64 * KIB, &chunk) < 0)
        return errno == EAGAIN ? 0 : error_errno(err, ERR_SYSTEM, "read the requests");
    /* The requests before a fault in the encoding still count. */
    int fed = sequence_feed(&lines->requests, buffer_slice(&chunk), err);
    int status;
    for (struct sequence_item item; (status = sequence_next(&lines->requests, &item, err)) > 0;)
        offer(lines, &item);
    return fed < 0 || status < 0 ? error_wrap(err, err->code, "standard input") : 0;
}

static void read_more(struct watch *watch)
{
    struct lines *lines = CONTAINER_OF(watch, struct lines, readable);
    if (!lines->at_end)
        lines->has_failed = read_chunk(lines, &lines->failure) < 0;
    lines->at_end = lines->has_failed || lines->requests.at_end;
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
    lines->partition = window_add(&engine->window, lines->topic, 0, 1);
    lines->readable = (struct watch){ read_more, lines->fd };
    lines->review.run = review;
    lines->requests.limit = INDENTED_BYTES_MAX;
    engine->on_progress = &lines->review;
    engine_wake(engine);
}

void lines_done(struct lines *lines)
{
    task_cancel(&lines->review);
    sequence_done(&lines->requests);
}
