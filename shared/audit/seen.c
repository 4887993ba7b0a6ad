#include "shared/audit/seen.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"

#define MARKS_PER_BLOCK 128

struct mark {
    int64_t seq;
    unsigned char digest[16];
};

struct block {
    int64_t first_seq;
    int64_t position; /* In the file; or if negative, -1 less that in memory. */
};

static unsigned nibble(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10) & 0xF;
}

static struct mark mark_of(int64_t seq, const struct digest *digest)
{
    struct mark mark = { .seq = seq };
    for (size_t i = 0; i < sizeof mark.digest; i++)
        mark.digest[i] =
            (unsigned char)(nibble(digest->text[2 * i]) << 4 | nibble(digest->text[2 * i + 1]));
    return mark;
}

static int64_t spill_add(struct spill *spill, struct slice bytes)
{
    if (!spill->is_open) {
        spill->fd = open(folder_temporary(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        spill->is_open = true;
    }
    if (spill->fd >= 0 &&
        pwrite(spill->fd, bytes.data, bytes.size, spill->size) == (ssize_t)bytes.size) {
        spill->size += (int64_t)bytes.size;
        return spill->size - (int64_t)bytes.size;
    }
    buffer_add_slice(&spill->memory, bytes);
    return -1 - (int64_t)(spill->memory.size - bytes.size);
}

static const struct mark *marks_of(const struct buffer *buffer)
{
    return (const struct mark *)(const void *)buffer->data;
}

void seen_add(struct seen *seen, struct spill *spill, int64_t seq, const struct digest *digest)
{
    size_t count = seen->newest.size / sizeof(struct mark);
    if (count > 0 && marks_of(&seen->newest)[count - 1].seq == seq) {
        buffer_truncate(&seen->newest, seen->newest.size - sizeof(struct mark));
    } else if (count == MARKS_PER_BLOCK) {
        struct block block = { marks_of(&seen->newest)->seq,
                               spill_add(spill, buffer_slice(&seen->newest)) };
        buffer_add(&seen->blocks, &block, sizeof block);
        buffer_truncate(&seen->newest, 0);
    }
    struct mark mark = mark_of(seq, digest);
    buffer_add(&seen->newest, &mark, sizeof mark);
}

static enum seen_verdict search(const struct mark *marks, size_t count, const struct mark *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (marks[i].seq == wanted->seq)
            return memcmp(&marks[i], wanted, sizeof *wanted) == 0 ? SEEN_SAME : SEEN_OTHER;
    return SEEN_NEVER;
}

/* A block that cannot be read back counts as never seen, which is a fault and so fails closed. */
enum seen_verdict seen_compare(const struct seen *seen, const struct spill *spill, int64_t seq,
                               const struct digest *digest)
{
    const struct mark wanted = mark_of(seq, digest);
    const struct block *blocks = (const struct block *)(const void *)seen->blocks.data;
    size_t low = 0, high = seen->blocks.size / sizeof *blocks;
    if (high == 0 || seq >= marks_of(&seen->newest)->seq)
        return search(marks_of(&seen->newest), seen->newest.size / sizeof wanted, &wanted);

    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(blocks[middle].first_seq <= seq ? &low : &high) = middle;
    }
    struct mark marks[MARKS_PER_BLOCK];
    int64_t position = blocks[low].position;
    if (position < 0)
        memcpy(marks, spill->memory.data + (-1 - position), sizeof marks);
    else if (pread(spill->fd, marks, sizeof marks, position) != (ssize_t)sizeof marks)
        return SEEN_NEVER;
    return search(marks, MARKS_PER_BLOCK, &wanted);
}

void seen_done(struct seen *seen)
{
    buffer_done(&seen->newest);
    buffer_done(&seen->blocks);
}

void spill_done(struct spill *spill)
{
    if (spill->is_open)
        fd_close(&spill->fd);
    buffer_done(&spill->memory);
}
