#include "shared/record/sequence.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/record/large.h"

#define BYTE_ORDER_MARK 0xFEFF
#define DOS_END_OF_FILE 0x1A
/* Text that does not start as an object is refused whatever follows, so its start is enough. */
#define OTHER_TEXT_BYTES (64 * KIB)

enum step {
    STEP_GO_ON,
    STEP_ITEM_ENDS,
    STEP_OBJECT_BREAKS,
};

static bool holds_item(const struct sequence *self)
{
    return self->state != SEQUENCE_BETWEEN_ITEMS && !self->is_given;
}

int sequence_feed(struct sequence *self, struct slice part, struct error *err)
{
    size_t used = holds_item(self) ? self->start.at : self->here.at;
    buffer_drop_front(&self->text, used);
    self->here.at -= used;
    self->start.at = 0;
    self->restart.at -= self->restart.line > 0 ? used : 0;

    size_t kept = self->text.size;
    int status = decoder_feed(&self->decoder, part, &self->text, err);
    for (size_t i = kept; i < self->text.size; i++) {
        char byte = self->text.data[i];
        if (byte != '\n' || !self->follows_cr)
            self->text.data[kept++] = (char)(byte == '\r' ? '\n' : byte);
        self->follows_cr = byte == '\r';
    }
    buffer_truncate(&self->text, kept);
    self->at_end = part.size == 0 && status == 0;
    if (self->at_end)
        buffer_add_char(&self->text, '\n');
    return status;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n';
}

/* Moves on by `size` bytes. */
static enum step pass(struct sequence *self, size_t size)
{
    for (struct sequence_position *here = &self->here; size > 0; size--) {
        char byte = self->text.data[here->at++];
        here->indent += is_blank(byte) && here->column == here->indent;
        here->column += (byte & 0xC0) != 0x80;
        if (byte == '\n')
            *here = (struct sequence_position){ .at = here->at, .line = here->line + 1 };
        if (!is_blank(byte))
            self->previous = byte;
    }
    return STEP_GO_ON;
}

/* Gives whether `byte` is part of a string, whose quotes count too. */
static bool follow_string(struct sequence *self, char byte)
{
    bool was_in_string = self->in_string;
    self->in_string ^= byte == '"' && !self->is_escaped;
    self->is_escaped = self->in_string && byte == '\\' && !self->is_escaped;
    return was_in_string || self->in_string;
}

/* The size of the next character if it may stand between requests, or else 0. Files that were
 * joined have a byte order mark on a later line too. */
static size_t gap_size(const struct sequence *self)
{
    struct slice rest = slice_from(buffer_slice(&self->text), self->here.at);
    uint32_t character = 0;
    rest.size = utf8_decode(rest, &character);
    bool is_gap = character == ',' || character == BYTE_ORDER_MARK ||
                  character == DOS_END_OF_FILE || text_trim(rest).size == 0;
    return is_gap ? rest.size : 0;
}

/* Whether `byte` starts a line that, by its indentation, is no part of the object in hand. */
static bool leaves_object(const struct sequence *self, char byte)
{
    return self->here.column == self->here.indent && self->here.line > self->start.line &&
           self->here.indent <= self->start.indent && !is_blank(byte) && byte != '}';
}

static enum step step_between_items(struct sequence *self, char byte)
{
    if (gap_size(self) > 0)
        return pass(self, gap_size(self));
    if (byte == ']' && self->array_line > 0) {
        self->array_line = 0;
        return pass(self, 1);
    }
    self->start = self->here;
    self->is_given = self->in_string = self->is_escaped = false;
    buffer_truncate(&self->brackets, 0);
    bool may_open_array = byte == '[' && self->array_line == 0;
    self->state = byte == '{'      ? SEQUENCE_IN_OBJECT
                  : may_open_array ? SEQUENCE_AFTER_BRACKET
                                   : SEQUENCE_IN_OTHER_TEXT;
    return pass(self, may_open_array);
}

/* A line such as "[INFO] ready" is one bad item, and no array. */
static enum step step_after_bracket(struct sequence *self, char byte)
{
    if (byte == ' ' || byte == '\t')
        return pass(self, 1);
    bool is_array = byte == '{' || byte == ']' || byte == '\n';
    self->array_line = is_array ? self->start.line + 1 : 0;
    self->state = is_array ? SEQUENCE_BETWEEN_ITEMS : SEQUENCE_IN_OTHER_TEXT;
    return STEP_GO_ON;
}

/* Counts brackets. An object that was cut short shows when the next line starts with a "{" where
 * JSON allows no value. */
static enum step step_in_object(struct sequence *self, char byte)
{
    struct buffer *open = &self->brackets;
    if (self->restart.line == 0 && !self->is_given && leaves_object(self, byte))
        self->restart = self->here;
    if (follow_string(self, byte))
        return byte == '\n' ? STEP_OBJECT_BREAKS : pass(self, 1);

    if (byte == '{' || byte == '[') {
        bool may_be_value = open->size == 0 || self->previous == ':' || self->previous == '[' ||
                            (self->previous == ',' && open->data[open->size - 1] == '[');
        if (open->size > JSON_RECORD_DEPTH_MAX || (!may_be_value && leaves_object(self, byte)))
            return STEP_OBJECT_BREAKS;
        buffer_add_char(open, byte);
    } else if (byte == '}' || byte == ']') {
        buffer_truncate(open, open->size - 1);
        self->state = open->size == 0 ? SEQUENCE_AFTER_OBJECT : SEQUENCE_IN_OBJECT;
    }
    return pass(self, 1);
}

/* The item's text up to `end`, without the white space there. */
static struct slice text_until(const struct sequence *self, size_t end)
{
    struct slice text = { self->text.data + self->start.at, end - self->start.at };
    if (text.size > self->limit)
        return (struct slice){ text.data, self->limit + 1 };
    while (is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* The object that has just closed, without the gap behind it. */
static struct slice object_text(const struct sequence *self)
{
    size_t end = self->here.at;
    while (self->text.data[end - 1] != '}' && self->text.data[end - 1] != ']')
        end--;
    return text_until(self, end);
}

/* The brackets of bad lines may balance by chance, in the middle of a line or on a later one. Only
 * the parser tells that from a request that really ends there. */
static bool ends_by_chance(const struct sequence *self, char byte)
{
    bool is_in_doubt = self->restart.line > 0 || (byte != '\n' && self->array_line == 0);
    AUTO_JSON struct json *value = NULL;
    return is_in_doubt && !self->is_given &&
           large_value_parse(object_text(self), &value, &(struct error){ 0 }) < 0;
}

/* Whether the line that has closed an object looks as if more of that object follows. */
static bool may_go_on(const struct sequence *self)
{
    return self->previous == ',' || self->here.indent > self->start.indent;
}

/* With a "}" too early, as in {"exec": {}}, "limits": {}}, half a request must not run. If the end
 * of the line leaves that in doubt, the next text decides. */
static enum step step_after_object(struct sequence *self, char byte)
{
    if (byte == '\n' && may_go_on(self))
        self->state = SEQUENCE_BELOW_OBJECT;
    if ((byte != '\n' || self->state == SEQUENCE_BELOW_OBJECT) && gap_size(self) > 0)
        return pass(self, gap_size(self));
    if (self->state == SEQUENCE_BELOW_OBJECT)
        return byte == '"' || byte == '}' || ends_by_chance(self, '\n') ? STEP_OBJECT_BREAKS
                                                                        : STEP_ITEM_ENDS;
    bool may_follow = self->array_line > 0 && byte != '"' && byte != '}';
    if ((may_follow || byte == '\n' || byte == '{') && !ends_by_chance(self, byte))
        return STEP_ITEM_ENDS;
    if (self->restart.line > 0)
        return STEP_OBJECT_BREAKS;
    self->state = SEQUENCE_IN_OTHER_TEXT;
    return STEP_GO_ON;
}

static enum step step_in_other_text(struct sequence *self, char byte)
{
    bool ends_element = !follow_string(self, byte) && (byte == ',' || byte == ']');
    return byte == '\n' || (ends_element && self->array_line > 0) ? STEP_ITEM_ENDS : pass(self, 1);
}

static enum step take_step(struct sequence *self, char byte)
{
    switch (self->state) {
    case SEQUENCE_BETWEEN_ITEMS:
        return step_between_items(self, byte);
    case SEQUENCE_AFTER_BRACKET:
        return step_after_bracket(self, byte);
    case SEQUENCE_IN_OBJECT:
        return step_in_object(self, byte);
    case SEQUENCE_AFTER_OBJECT:
    case SEQUENCE_BELOW_OBJECT:
        return step_after_object(self, byte);
    case SEQUENCE_IN_OTHER_TEXT:
        return step_in_other_text(self, byte);
    case SEQUENCE_IN_BROKEN_OBJECT:
        if (!leaves_object(self, byte))
            return pass(self, 1);
        self->state = SEQUENCE_BETWEEN_ITEMS;
        break;
    }
    return STEP_GO_ON;
}

static enum step step_at_end(const struct sequence *self)
{
    bool is_whole = self->state == SEQUENCE_BELOW_OBJECT && !ends_by_chance(self, '\n');
    return is_whole ? STEP_ITEM_ENDS : STEP_OBJECT_BREAKS;
}

static struct sequence_item make_item(const struct sequence *self, enum step step)
{
    struct sequence_item item = { .line = self->start.line + 1, .column = self->start.column + 1 };
    if (step == STEP_OBJECT_BREAKS) {
        item.evidence = text_until(self, self->here.at + (self->here.at < self->text.size));
        item.text = self->restart.line > 0 ? text_until(self, self->restart.at) : item.evidence;
    } else {
        bool is_object = step == STEP_ITEM_ENDS && self->state != SEQUENCE_IN_OTHER_TEXT;
        item.text = item.evidence = is_object ? object_text(self) : text_until(self, self->here.at);
    }
    return item;
}

static bool is_too_long(const struct sequence *self)
{
    size_t size = self->here.at - self->start.at;
    return holds_item(self) && (size > self->limit || (size > OTHER_TEXT_BYTES &&
                                                       self->text.data[self->start.at] != '{'));
}

static bool next_line(struct sequence *self, struct sequence_item *ret_item)
{
    while (self->here.at < self->text.size) {
        struct slice line = slice_from(buffer_slice(&self->text), self->here.at);
        const char *end = memchr(line.data, '\n', line.size);
        if (!end && line.size <= self->limit)
            break;
        line.size = end ? (size_t)(end - line.data) : line.size;
        size_t number = self->here.line + 1;
        bool is_new = !self->is_given;
        self->here.at += line.size + (end != NULL);
        self->here.line += end != NULL;
        self->is_given = !end;
        line = utf8_skip_mark(line);
        if (is_new && line.size > 0) {
            line.size = line.size > self->limit ? self->limit + 1 : line.size;
            *ret_item = (struct sequence_item){ line, line, number, 1 };
            return true;
        }
    }
    return false;
}

int sequence_next(struct sequence *self, struct sequence_item *ret_item, struct error *err)
{
    if (self->is_by_lines)
        return next_line(self, ret_item);
    size_t end = utf8_whole_characters(buffer_slice(&self->text)).size;
    while (self->here.at < end || (self->at_end && (self->state == SEQUENCE_IN_OBJECT ||
                                                    self->state == SEQUENCE_BELOW_OBJECT))) {
        enum step step = self->here.at < end ? take_step(self, self->text.data[self->here.at])
                                             : step_at_end(self);
        if (step == STEP_GO_ON && !is_too_long(self))
            continue;
        bool is_new = !self->is_given;
        if (is_new)
            *ret_item = make_item(self, step);
        if (step == STEP_OBJECT_BREAKS && self->restart.line > 0)
            self->here = self->restart;
        if (step != STEP_GO_ON)
            self->state =
                step == STEP_ITEM_ENDS ? SEQUENCE_BETWEEN_ITEMS : SEQUENCE_IN_BROKEN_OBJECT;
        self->restart.line = 0;
        self->is_given = true;
        if (is_new)
            return 1;
    }
    if (self->at_end && self->array_line > 0)
        return error_set(err, ERR_MALFORMED,
                         "the array on line %zu has no closing bracket, so the file may be cut "
                         "short",
                         self->array_line);
    return 0;
}

void sequence_done(struct sequence *self)
{
    decoder_done(&self->decoder);
    buffer_done(&self->text);
    buffer_done(&self->brackets);
}
