#include "worker/sandbox/docker/frame.h"

#include <arpa/inet.h>
#include <string.h>

struct header {
    uint8_t type, zeros[3];
    uint32_t size;
};

void frame_add(struct buffer *out, enum frame_type type, const void *content, size_t size)
{
    const struct header header = { (uint8_t)type, .size = htonl((uint32_t)size) };
    buffer_add(out, &header, sizeof header);
    if (size > 0)
        buffer_add(out, content, size);
}

int frame_peek(const struct buffer *in, struct frame *ret_frame)
{
    struct header header;
    if (in->size < sizeof header)
        return 0;
    memcpy(&header, in->data, sizeof header);
    size_t size = ntohl(header.size);
    if (header.zeros[0] || header.zeros[1] || header.zeros[2] || size > FRAME_BYTES_MAX)
        return -1;
    if (in->size - sizeof header < size)
        return 0;
    *ret_frame = (struct frame){ header.type, { in->data + sizeof header, size } };
    return 1;
}

void frame_drop(struct buffer *in, const struct frame *frame)
{
    buffer_drop_front(in, sizeof(struct header) + frame->content.size);
}

bool frame_read(const struct frame *frame, void *ret_content, size_t size)
{
    if (frame->content.size == size)
        memcpy(ret_content, frame->content.data, size);
    return frame->content.size == size;
}
