#include "worker/plan/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/format/escape.h"
#include "shared/record/secret_ref.h"

/* Only a secret that repeats itself, in a text that does too, needs more steps. */
#define STEPS_PER_BYTE 16
#define STEPS_FREE 1024
/* The longest spelling of a byte is an escape with four hex digits. */
#define ESCAPE_BYTES_PER_BYTE 6
#define BASE64_GROUP_BYTES 3

struct secret {
    char *ref;
    char *marker;
    char *value;
    char *base64[BASE64_GROUP_BYTES]; /* For each place in a group at which the value may start. */
};

/* A text that gives a secret away. It lies in that secret. */
struct trace {
    struct slice text;
    const char *marker;
};

static int compare(const void *left, const void *right)
{
    const struct trace *a = left;
    const struct trace *b = right;
    int order = memcmp(a->text.data, b->text.data,
                       a->text.size < b->text.size ? a->text.size : b->text.size);
    if (order != 0)
        return order;
    if (a->text.size != b->text.size)
        return a->text.size < b->text.size ? -1 : 1;
    return strcmp(a->marker, b->marker);
}

static void add_trace(struct secrets *secrets, struct slice text, const char *marker)
{
    size_t count = secrets->trace_count++;
    if ((count & (count - 1)) == 0)
        secrets->traces = memory_resize(secrets->traces, 2 * count + 1, sizeof *secrets->traces);
    secrets->traces[count] = (struct trace){ text, marker };
    secrets->starts_trace[(unsigned char)*text.data] = true;
    if (text.size > secrets->longest_trace)
        secrets->longest_trace = text.size;
}

/* The digits that stand for `value` alone, in the base64 of a text where `before` bytes of a group
 * precede it, as the user's name does in a Basic login. */
static char *base64_within(struct slice value, size_t before)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    AUTO_BUFFER struct buffer digits = { 0 };
    buffer_add(&bytes, "..", before);
    buffer_add_slice(&bytes, value);
    base64_encode(&digits, buffer_slice(&bytes));
    size_t first = (before * 8 + 5) / 6;
    return memory_copy(digits.data + first, bytes.size * 8 / 6 - first);
}

/* "-----BEGIN PRIVATE KEY-----" is the same in every key, and in each library that reads one. */
static bool is_pem_boundary(struct slice line)
{
    static const char dashes[] = "-----";
    const size_t size = sizeof dashes - 1;
    if (!slice_starts_with(line, "-----BEGIN ") && !slice_starts_with(line, "-----END "))
        return false;
    return memmem(line.data + size, line.size - size, dashes, size) == line.data + line.size - size;
}

/* Programs trim what they print, and indent, prefix or join its lines. */
static void add_traces(struct secrets *secrets, struct secret *secret)
{
    struct slice whole = text_trim(slice_of(secret->value));
    add_trace(secrets, whole.size > 0 ? whole : slice_of(secret->value), secret->marker);
    for (const char *at = secret->value; *(at += strspn(at, "\r\n")); at += strcspn(at, "\r\n")) {
        struct slice line = text_trim((struct slice){ at, strcspn(at, "\r\n") });
        if (line.size >= SECRET_SHORT_BYTES && line.size < whole.size && !is_pem_boundary(line))
            add_trace(secrets, line, secret->marker);
    }
    for (size_t i = 0; i < BASE64_GROUP_BYTES && whole.size >= SECRET_SHORT_BYTES; i++) {
        secret->base64[i] = base64_within(whole, i);
        add_trace(secrets, slice_of(secret->base64[i]), secret->marker);
    }
    qsort(secrets->traces, secrets->trace_count, sizeof *secrets->traces, compare);
}

void secrets_add(struct secrets *secrets, const char *ref, const char *value)
{
    secrets->items = memory_resize(secrets->items, secrets->count + 1, sizeof *secrets->items);
    struct secret *secret = &secrets->items[secrets->count++];
    *secret = (struct secret){ string_copy(ref), secret_marker(ref), .value = string_copy(value) };
    if (*value)
        add_traces(secrets, secret);
}

const char *secrets_value(const struct secrets *secrets, const char *ref)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (text_equal(secrets->items[i].ref, ref))
            return secrets->items[i].value;
    return NULL;
}

const char *secrets_ref(const struct secrets *secrets, size_t index)
{
    return secrets->items[index].ref;
}

static bool is_new(const struct secrets *secrets, const struct secret *secret)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (text_equal(secrets->items[i].ref, secret->ref) &&
            text_equal(secrets->items[i].value, secret->value))
            return false;
    return true;
}

void secrets_add_all(struct secrets *secrets, const struct secrets *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (is_new(secrets, &more->items[i]))
            secrets_add(secrets, more->items[i].ref, more->items[i].value);
}

size_t secrets_count_new(const struct secrets *secrets, const struct secrets *more)
{
    size_t count = 0;
    for (size_t i = 0; i < more->count; i++)
        count += is_new(secrets, &more->items[i]);
    return count;
}

void secrets_done(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        free(secrets->items[i].ref);
        free(secrets->items[i].marker);
        free(secrets->items[i].value);
        for (size_t j = 0; j < BASE64_GROUP_BYTES; j++)
            free(secrets->items[i].base64[j]);
    }
    free(secrets->items);
    free(secrets->traces);
    *secrets = (struct secrets){ 0 };
}

/* The traces that start with the `depth` bytes that were read so far. */
struct candidates {
    const struct trace *first, *end;
    size_t depth;
};

/* The first candidate whose next byte is at least `byte`. Those that have ended come before all. */
static const struct trace *find_byte(const struct candidates *candidates, int byte)
{
    const struct trace *low = candidates->first;
    for (const struct trace *high = candidates->end; low < high;) {
        const struct trace *middle = low + (high - low) / 2;
        if (middle->text.size == candidates->depth ||
            (unsigned char)middle->text.data[candidates->depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives whether any candidate is left. */
static bool narrow(struct candidates *candidates, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++, candidates->depth++) {
        candidates->first = find_byte(candidates, (unsigned char)bytes.data[i]);
        candidates->end = find_byte(candidates, (unsigned char)bytes.data[i] + 1);
    }
    return candidates->first < candidates->end;
}

/* The longest start of a text that spells a trace. */
struct match {
    const struct trace *trace;
    size_t size;
    bool is_whole;
};

struct search {
    const struct secrets *secrets;
    bool is_cut;
    size_t steps;
    const struct trace *nearest; /* What the last steps were spent on. */
    struct buffer character;
};

/* A few bytes end many an innocent text, and tell little of a long value. */
static void match_cut(const struct candidates *candidates, size_t size, struct match *best)
{
    for (const struct trace *trace = candidates->first;
         trace < candidates->end && size > best->size; trace++)
        if (candidates->depth >= SECRET_CUT_BYTES || 2 * candidates->depth >= trace->text.size)
            *best = (struct match){ trace, size, .is_whole = false };
}

/* How a text may spell a value. */
enum spelling {
    SPELLED_PLAINLY = 0,
    SPELLED_AS_JSON = 1 << 0, /* With backslashes. */
    SPELLED_AS_URL = 1 << 1,  /* With %XX. */
    SPELLED_AS_FORM = 1 << 2, /* The same, and with + for a space. */
};

/* The spellings in which `byte` does not stand for itself. */
static unsigned spellings_with(char byte)
{
    return byte == '\\'  ? SPELLED_AS_JSON
           : byte == '%' ? SPELLED_AS_URL | SPELLED_AS_FORM
           : byte == '+' ? SPELLED_AS_FORM
                         : 0;
}

/* As escape_read(), for a text that starts with % or +. */
static size_t url_escape_read(struct slice text, struct buffer *out)
{
    if (*text.data == '+') {
        buffer_add_char(out, ' ');
        return 1;
    }
    char digits[3] = "";
    for (size_t i = 1; i < 3; i++) {
        if (i == text.size)
            return i;
        if (!isxdigit((unsigned char)(digits[i - 1] = text.data[i])))
            return 0;
    }
    buffer_add_char(out, (char)strtol(digits, NULL, 16));
    return 3;
}

/* Improves `best`. Gives the spellings that would have read what it met in another way. */
static unsigned match_start(struct search *search, struct slice text, enum spelling spelling,
                            struct match *best)
{
    const struct secrets *secrets = search->secrets;
    struct candidates candidates = { secrets->traces, secrets->traces + secrets->trace_count, 0 };
    unsigned others = 0;
    for (size_t used = 0; used < text.size; search->steps++) {
        struct slice next = { text.data + used, 1 };
        size_t size = 1;
        others |= spellings_with(*next.data);
        if (spelling & spellings_with(*next.data)) {
            buffer_truncate(&search->character, 0);
            size = (spelling == SPELLED_AS_JSON ? escape_read : url_escape_read)(
                slice_from(text, used), &search->character);
            next = buffer_slice(&search->character);
        }
        if (size == 0 || !narrow(&candidates, next))
            return others;
        used += size;
        search->nearest = candidates.first;
        if (candidates.first->text.size == candidates.depth && next.size > 0 && used > best->size)
            *best = (struct match){ candidates.first, used, .is_whole = true };
    }
    if (search->is_cut)
        match_cut(&candidates, text.size, best);
    return others;
}

static void search_done(struct search *search)
{
    buffer_done(&search->character);
}

static struct buffer only_marker(const struct trace *trace)
{
    struct buffer marker = { 0 };
    buffer_printf(&marker, "[REDACTED:%s]", trace->marker);
    return marker;
}

/* Gives false once the search has used up its steps. */
static bool match_at(struct search *search, struct slice text, size_t at, struct match *match)
{
    unsigned others = match_start(search, slice_from(text, at), SPELLED_PLAINLY, match);
    for (unsigned spelling = 1; spelling <= others; spelling <<= 1)
        if (others & spelling)
            match_start(search, slice_from(text, at), spelling, match);
    return search->steps <= STEPS_FREE + STEPS_PER_BYTE * text.size;
}

/* The first place from `at` on where a trace could start, or the end of the text. */
static size_t skip_to_candidate(const struct secrets *secrets, struct slice text, size_t at)
{
    if (secrets->trace_count == 0)
        return text.size;
    while (at < text.size && !secrets->starts_trace[(unsigned char)text.data[at]] &&
           !spellings_with(text.data[at]))
        at++;
    return at;
}

bool secrets_are_in(const struct secrets *secrets, struct slice text)
{
    return secrets_are_in_from_size(secrets, text, 0);
}

bool secrets_are_in_from_size(const struct secrets *secrets, struct slice text, size_t least_bytes)
{
    DONE(search_done) struct search search = { secrets, .nearest = secrets->traces };
    for (size_t at = 0; (at = skip_to_candidate(secrets, text, at)) < text.size; at++) {
        struct match match = { 0 };
        if (!match_at(&search, text, at, &match) ||
            (match.trace && match.trace->text.size >= least_bytes))
            return true;
    }
    return false;
}

size_t secrets_reach(const struct secrets *secrets)
{
    return ESCAPE_BYTES_PER_BYTE * secrets->longest_trace;
}

struct buffer secrets_redact(const struct secrets *secrets, struct slice text, bool is_cut)
{
    return secrets_redact_from(secrets, text, 0, is_cut);
}

struct buffer secrets_redact_from(const struct secrets *secrets, struct slice text, size_t start,
                                  bool is_cut)
{
    DONE(search_done) struct search search = { secrets, is_cut, .nearest = secrets->traces };
    AUTO_BUFFER struct buffer clean = { 0 };
    size_t copied = start;
    for (size_t at = 0; (at = skip_to_candidate(secrets, text, at)) < text.size; at++) {
        struct match match = { 0 };
        if (!match_at(&search, text, at, &match))
            return only_marker(search.nearest);
        if (!match.trace || at + match.size <= copied)
            continue;
        if (match.is_whole && match.trace->text.size < SECRET_SHORT_BYTES)
            return only_marker(match.trace);
        /* Values may overlap, and then neither may show. */
        if (at > copied)
            buffer_add(&clean, text.data + copied, at - copied);
        buffer_printf(&clean, "[REDACTED:%s]", match.trace->marker);
        copied = at + match.size;
    }
    buffer_add_slice(&clean, slice_from(text, copied));
    return buffer_take(&clean);
}

static char *redact_text(const struct secrets *secrets, const char *text)
{
    struct buffer clean = secrets_redact(secrets, slice_of(text), false);
    return buffer_take_text(&clean);
}

struct json *secrets_redact_json(const struct secrets *secrets, const struct json *value)
{
    const char *scalar = json_string(value) ? json_string(value) : json_number_text(value);
    if (scalar) {
        AUTO_FREE char *clean = redact_text(secrets, scalar);
        return text_equal(clean, scalar) ? json_copy(value) : json_new_string(clean);
    }
    if (!json_first(value))
        return json_copy(value);

    bool is_array = json_type(value) == JSON_ARRAY;
    bool keys_may_clash = false;
    struct json *copy = is_array ? json_new_array() : json_new_object();
    JSON_FOR_EACH(item, value) {
        struct json *inner = secrets_redact_json(secrets, item);
        if (is_array) {
            json_append(copy, inner);
            continue;
        }
        AUTO_FREE char *key = redact_text(secrets, json_key(item));
        keys_may_clash |= !text_equal(key, json_key(item));
        (keys_may_clash ? json_put : json_add)(copy, key, inner);
    }
    return copy;
}
