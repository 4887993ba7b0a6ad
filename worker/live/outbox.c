#include "worker/live/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "shared/store/live.h"

static const char *const stream_names[] = { "stdout", "stderr" };

static struct outbox_entry *entry_new(const char *kind, struct list *list)
{
    struct outbox_entry *entry = NEW(struct outbox_entry);
    entry->kind = kind;
    list_append(list, &entry->link);
    return entry;
}

static void entry_free(struct outbox_entry *entry)
{
    link_remove(&entry->link);
    buffer_done(&entry->data);
    free(entry);
}

void outbox_entries_free(struct list *entries)
{
    LIST_FOR_EACH(entry, entries, struct outbox_entry, link)
        entry_free(entry);
}

void outbox_add_event(struct outbox *outbox, const char *kind, const char *data)
{
    buffer_add_text(&entry_new(kind, &outbox->waiting)->data, data);
}

static void drop_oldest(struct outbox *outbox)
{
    LIST_FOR_EACH(entry, &outbox->waiting, struct outbox_entry, link) {
        if (outbox->bytes <= OUTBOX_BYTES_MAX && outbox->waiting.count <= OUTBOX_ENTRIES_MAX)
            return;
        if (!entry->is_output)
            continue;
        outbox->bytes -= entry->data.size;
        outbox->dropped_bytes += entry->data.size;
        entry_free(entry);
    }
}

static void enqueue(struct outbox *outbox, bool is_errors, struct slice bytes)
{
    outbox->bytes += bytes.size;
    while (bytes.size > 0) {
        struct link *link = outbox->waiting.last;
        struct outbox_entry *last = link ? CONTAINER_OF(link, struct outbox_entry, link) : NULL;
        if (!last || last->kind != stream_names[is_errors] || last->data.size == LIVE_CHUNK_BYTES)
            last = entry_new(stream_names[is_errors], &outbox->waiting);
        size_t room = LIVE_CHUNK_BYTES - last->data.size;
        size_t size = bytes.size < room ? bytes.size : room;
        last->is_output = true;
        buffer_add(&last->data, bytes.data, size);
        bytes = slice_from(bytes, size);
    }
    drop_oldest(outbox);
}

static void end_line(struct outbox *outbox, bool is_errors, bool is_cut)
{
    struct open_line *line = &outbox->lines[is_errors];
    AUTO_BUFFER struct buffer clean =
        secrets_redact(outbox->secrets, buffer_slice(&line->text), is_cut);
    enqueue(outbox, is_errors, buffer_slice(&clean));
    buffer_truncate(&line->text, 0);
    line->is_overlong = false;
}

void outbox_add_output(struct outbox *outbox, bool is_errors, struct slice bytes)
{
    struct open_line *line = &outbox->lines[is_errors];
    if (!outbox->secrets || outbox->secrets->count == 0) {
        enqueue(outbox, is_errors, bytes);
        return;
    }
    while (bytes.size > 0) {
        const char *end = memchr(bytes.data, '\n', bytes.size);
        size_t size = end ? (size_t)(end - bytes.data) + 1 : bytes.size;
        buffer_add(&line->text, bytes.data, size);
        bytes = slice_from(bytes, size);
        line->is_overlong |= line->text.size > OUTBOX_LINE_BYTES_MAX;
        if (line->is_overlong) {
            outbox->dropped_bytes += line->text.size;
            buffer_truncate(&line->text, 0);
        }
        if (end)
            end_line(outbox, is_errors, false);
    }
}

void outbox_end_output(struct outbox *outbox)
{
    for (int is_errors = 0; outbox->secrets && is_errors < 2; is_errors++)
        end_line(outbox, is_errors, true);
    outbox->secrets = NULL;
}

/* Dropped output is reported after a `start` event, because a start may reset the offsets. */
void outbox_take(struct outbox *outbox, struct list *batch)
{
    LIST_FOR_EACH(entry, &outbox->waiting, struct outbox_entry, link) {
        if (outbox->dropped_bytes > 0 && strcmp(entry->kind, "start") != 0) {
            buffer_printf(&entry_new("dropped", batch)->data, "%zu", outbox->dropped_bytes);
            outbox->dropped_bytes = 0;
        }
        list_append(batch, &entry->link);
    }
    outbox->bytes = 0;
}

void outbox_done(struct outbox *outbox)
{
    outbox_entries_free(&outbox->waiting);
    buffer_done(&outbox->lines[0].text);
    buffer_done(&outbox->lines[1].text);
}
