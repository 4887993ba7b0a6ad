#include "worker/stdio/lines.h"

#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/record/topics.h"

/* Enough of an overlong line to be refused as one. */
#define LINE_BYTES_KEPT (RECORD_BYTES_MAX + 1)

static void end_line(struct lines *lines)
{
    struct slice line = buffer_slice(&lines->pending);
    struct partition *partition = lines->partition;
    if (text_trim(utf8_skip_mark(line)).size == 0 && line.size < LINE_BYTES_KEPT) {
        partition->next_offset++;
    } else {
        partition_offer(partition,
                        kafka_record_copy(&(struct kafka_record){
                            .topic = partition->topic,
                            .offset = partition->next_offset,
                            .value = line,
                        }),
                        clock_monotonic_us());
    }
    buffer_truncate(&lines->pending, 0);
}

static void take_chunk(struct lines *lines, struct slice chunk)
{
    while (chunk.size > 0) {
        size_t size = 0;
        while (size < chunk.size && chunk.data[size] != '\n' && chunk.data[size] != '\r')
            size++;
        const char *end = size < chunk.size ? &chunk.data[size] : NULL;
        bool ends_crlf = size == 0 && lines->follows_cr && chunk.data[0] == '\n';
        lines->follows_cr = end && *end == '\r';
        size_t room = LINE_BYTES_KEPT - lines->pending.size;
        buffer_add(&lines->pending, chunk.data, size < room ? size : room);
        chunk = slice_from(chunk, size + (end != NULL));
        if (end && !ends_crlf)
            end_line(lines);
    }
}

/* The descriptor is shared with other processes, so it stays blocking, and is read only once each
 * time that it is ready. */
static void read_more(struct watch *watch)
{
    struct lines *lines = CONTAINER_OF(watch, struct lines, readable);
    AUTO_BUFFER struct buffer chunk = { 0 };
    ssize_t size = fd_read_some(lines->fd, 64 * KIB, &chunk);
    AUTO_BUFFER struct buffer text = { 0 };
    struct error err;
    if ((size < 0 && errno != EAGAIN && error_errno(&err, ERR_SYSTEM, "read the requests") < 0) ||
        (size >= 0 && decoder_feed(&lines->decoder, buffer_slice(&chunk), &text, &err) < 0))
        loop_fail(lines->engine->loop, &err);
    take_chunk(lines, buffer_slice(&text));
    if (size == 0) {
        end_line(lines);
        lines->at_end = true;
    }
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
    if (lines->at_end && lines->partition->unfinished.count == 0)
        loop_post(loop, TAKE(lines->done));
}

void lines_start(struct lines *lines)
{
    struct engine *engine = lines->engine;
    lines->partition = window_add(&engine->window, lines->topic, 0, 1);
    lines->readable = (struct watch){ read_more, lines->fd };
    lines->review.run = review;
    engine->on_progress = &lines->review;
    engine_wake(engine);
}

void lines_done(struct lines *lines)
{
    task_cancel(&lines->review);
    decoder_done(&lines->decoder);
    buffer_done(&lines->pending);
}
