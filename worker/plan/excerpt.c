#include "worker/plan/excerpt.h"

#include <string.h>

#include "shared/record/result.h"

/* So much is given up for a cut between lines, as part of a line can pass for a whole one. */
#define LINE_SEARCH_BYTES 256

static struct slice up_to_line_end(struct slice head)
{
    size_t near = head.size <= LINE_SEARCH_BYTES ? 0 : LINE_SEARCH_BYTES;
    const char *end = near > 0 ? memrchr(head.data + head.size - near, '\n', near) : NULL;
    return end ? (struct slice){ head.data, (size_t)(end - head.data) } : head;
}

static struct slice from_line_start(struct slice tail)
{
    size_t near = tail.size <= LINE_SEARCH_BYTES ? 0 : LINE_SEARCH_BYTES;
    const char *end = near > 0 ? memchr(tail.data, '\n', near) : NULL;
    return end ? slice_from(tail, (size_t)(end + 1 - tail.data)) : tail;
}

/* The captured tail may start amid a secret, whose rest nothing could recognise. So its start only
 * serves to find the secrets that reach into what follows. */
static struct buffer clean_tail(const struct capture *capture, const struct secrets *secrets)
{
    struct slice tail = buffer_slice(&capture->tail);
    size_t reach = secrets_reach(secrets);
    AUTO_BUFFER struct buffer clean =
        secrets_redact_from(secrets, tail, reach < tail.size ? reach : tail.size, true);
    AUTO_JSON struct json *repaired = json_new_bytes(buffer_slice(&clean));
    struct buffer bytes = { 0 };
    json_add_bytes_to(&bytes, json_string(repaired));
    return bytes;
}

void excerpt_add(struct buffer *text, const char *clean, const struct capture *capture,
                 const struct secrets *secrets, size_t room)
{
    AUTO_BUFFER struct buffer start = { 0 };
    json_add_bytes_to(&start, clean);
    struct slice whole = buffer_slice(&start);
    if (!capture->truncated && result_stream_prefix(whole, room).size == whole.size) {
        buffer_add_slice(text, whole);
        return;
    }
    AUTO_BUFFER struct buffer end = clean_tail(capture, secrets);
    buffer_add_slice(text, up_to_line_end(result_stream_prefix(whole, room / 2)));
    buffer_printf(text, "\n...[truncated: the middle of %zu bytes]...\n", capture->printed_bytes);
    buffer_add_slice(text, from_line_start(result_stream_suffix(
                               capture->truncated ? buffer_slice(&end) : whole, room / 2)));
}
