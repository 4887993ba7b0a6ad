#include "worker/plan/answers.h"

#include <limits.h>
#include <string.h>

#include "shared/base/text.h"

#define READY_KEY "\"ready\""
#define PIECE_MARK '\x1e'

struct member {
    struct slice key, value; /* As they are spelled, with their quotes. */
};

/* Takes a member from the text after a "{" or a ",". Gives the "," or "}" that ends it, or 0. */
static char take_member(struct slice *text, struct member *ret_member)
{
    size_t depth = 0, colon = 0;
    bool in_string = false;
    for (size_t at = 0; at < text->size; at++) {
        char byte = text->data[at];
        if (in_string) {
            at += byte == '\\';
            in_string = byte != '"';
        } else if (byte == '"') {
            in_string = true;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (depth > 0) {
            depth -= byte == '}' || byte == ']';
        } else if (byte == ':' && colon == 0) {
            colon = at;
        } else if (byte == ',' || byte == '}') {
            if (colon == 0)
                return 0;
            ret_member->key = text_trim((struct slice){ text->data, colon });
            ret_member->value = text_trim((struct slice){ text->data + colon + 1, at - colon - 1 });
            *text = slice_from(*text, at + 1);
            return byte;
        }
    }
    return 0;
}

static bool is(struct slice spelled, const char *text)
{
    return slice_equal(spelled, slice_of(text));
}

static bool is_quoted(struct slice spelled, const char *text)
{
    return spelled.size == strlen(text) + 2 && spelled.data[0] == '"' &&
           slice_starts_with(slice_from(spelled, 1), text) && spelled.data[spelled.size - 1] == '"';
}

/* `text` starts with "{". A unit that logs its call prints the id too, but no output. */
static bool is_expected(const struct answer_reader *reader, struct slice text)
{
    bool is_named = false, has_outcome = false;
    size_t count = 0;
    char end = ',';
    text = slice_from(text, 1);
    for (struct member member; end == ',' && (end = take_member(&text, &member)); count++) {
        is_named |= reader->id ? is(member.key, "\"id\"") && is_quoted(member.value, reader->id)
                               : is(member.key, READY_KEY) && is(member.value, "true");
        has_outcome |= is(member.key, "\"output\"") || is(member.key, "\"error\"");
    }
    return end == '}' && text_trim(text).size == 0 && is_named &&
           (!reader->id || has_outcome || count == 1);
}

/* Where the expected object starts in the line, or NULL. Text that was printed without a newline
 * may have braces of its own, so the last brace before the id is tried too. */
static const char *find_object(const struct answer_reader *reader, struct slice line)
{
    const char *mark = reader->id ? reader->id : READY_KEY;
    const char *found = line.size > 0 ? memmem(line.data, line.size, mark, strlen(mark)) : NULL;
    if (!found)
        return NULL;
    size_t before = (size_t)(found - line.data);
    const char *starts[] = { memchr(line.data, '{', before), memrchr(line.data, '{', before) };
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++)
        if (starts[i] && is_expected(reader, slice_from(line, (size_t)(starts[i] - line.data))))
            return starts[i];
    return NULL;
}

static void pass_on(struct answer_reader *reader, size_t size, struct buffer *printed)
{
    if (size == 0)
        return;
    buffer_add(printed, reader->line.data, size);
    buffer_drop_front(&reader->line, size);
}

/* The end of a line that is too long stays, as the id or a piece may reach into the next chunk. */
static void pass_on_long_line(struct answer_reader *reader, struct buffer *printed)
{
    const struct buffer *line = &reader->line;
    reader->is_too_long = true;
    reader->too_long_has_id |=
        reader->id && memmem(line->data, line->size, reader->id, strlen(reader->id));
    pass_on(reader, line->size > PIPE_BUF ? line->size - PIPE_BUF : 0, printed);
}

/* Where the piece that ends the line starts, or NULL. JSON has no such mark of its own. */
static const char *find_piece(const struct answer_reader *reader, struct slice line)
{
    if (!reader->id || line.size == 0 || line.data[line.size - 1] != '\n')
        return NULL;
    const char *mark = memrchr(line.data, PIECE_MARK, line.size);
    if (!mark || !slice_starts_with(slice_from(line, (size_t)(mark - line.data) + 1), reader->id))
        return NULL;
    char sign = mark[1 + strlen(reader->id)];
    return sign == '+' || sign == '.' ? mark : NULL;
}

static enum finding take_piece(struct answer_reader *reader, const char *piece,
                               struct buffer *printed)
{
    pass_on(reader, (size_t)(piece - reader->line.data), printed);
    size_t sign_at = 1 + strlen(reader->id);
    bool is_last = reader->line.data[sign_at] == '.';
    buffer_add(&reader->pieces, reader->line.data + sign_at + 1, reader->line.size - sign_at - 2);
    buffer_truncate(&reader->line, 0);
    reader->is_too_long = reader->too_long_has_id = false;
    if (reader->pieces.size > reader->limit)
        return FOUND_TOO_LONG;
    if (!is_last)
        return FOUND_NOTHING;
    buffer_done(&reader->line);
    reader->line = buffer_take(&reader->pieces);
    return FOUND_LINE;
}

static enum finding end_line(struct answer_reader *reader, struct buffer *printed)
{
    const char *piece = find_piece(reader, buffer_slice(&reader->line));
    if (piece)
        return take_piece(reader, piece, printed);
    const char *object =
        reader->is_too_long ? NULL : find_object(reader, buffer_slice(&reader->line));
    enum finding finding = object                    ? FOUND_LINE
                           : reader->too_long_has_id ? FOUND_TOO_LONG
                                                     : FOUND_NOTHING;
    pass_on(reader, object ? (size_t)(object - reader->line.data) : reader->line.size, printed);
    reader->is_too_long = reader->too_long_has_id = false;
    return finding;
}

void answer_reader_expect(struct answer_reader *reader, const char *id, size_t limit)
{
    answer_reader_done(reader);
    *reader = (struct answer_reader){ .id = id, .limit = limit };
}

enum finding answer_reader_feed(struct answer_reader *reader, struct slice chunk,
                                struct buffer *printed)
{
    enum finding finding = FOUND_NOTHING;
    while (chunk.size > 0 && finding == FOUND_NOTHING) {
        const char *newline = memchr(chunk.data, '\n', chunk.size);
        size_t size = newline ? (size_t)(newline - chunk.data) + 1 : chunk.size;
        buffer_add(&reader->line, chunk.data, size);
        chunk = slice_from(chunk, size);
        if (reader->is_too_long || reader->line.size > reader->limit)
            pass_on_long_line(reader, printed);
        if (newline)
            finding = end_line(reader, printed);
    }
    return finding;
}

enum finding answer_reader_finish(struct answer_reader *reader, struct buffer *printed)
{
    return end_line(reader, printed);
}

void answer_reader_done(struct answer_reader *reader)
{
    buffer_done(&reader->line);
    buffer_done(&reader->pieces);
}
