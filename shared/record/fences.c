#include "shared/record/fences.h"

#include <string.h>

#include "shared/base/text.h"

#define FENCE_LEAST 3
#define MARGIN_CHARACTERS " \t>"
#define LIST_CHARACTERS MARGIN_CHARACTERS "-+*.)0123456789"
#define MARGIN_MAX 64
#define TITLE_BYTES_MAX 1024

/* Where the line starts, if only `characters` stand before `at` on it. */
static const char *margin_before(const char *text, const char *at, const char *characters)
{
    const char *start = at;
    while (start > text && at - start < MARGIN_MAX && strchr(characters, start[-1]))
        start--;
    return start == text || start[-1] == '\n' ? start : NULL;
}

static size_t run_length(const char *at)
{
    return strspn(at, *at == '`' ? "`" : "~");
}

/* Amid a line, backticks open a block only if a language follows at once and ends the line. */
static bool opens(const char *text, const char *at)
{
    const char *title = at + run_length(at);
    if (title - at < FENCE_LEAST)
        return false;
    size_t size = strcspn(title, *at == '`' ? "`\n" : "~\n");
    if (title[size] != '\n' || size > TITLE_BYTES_MAX)
        return false;
    size_t word = strcspn(title, " \t\r\n");
    return margin_before(text, at, LIST_CHARACTERS) ||
           (*at == '`' && word > 0 && text_trim((struct slice){ title, size }).size == word);
}

static const char *find_opener(const struct fences *fences)
{
    if (fences->opener)
        return strstr(fences->rest, fences->opener);
    const char *at = fences->rest;
    while ((at = strpbrk(at, "`~")) && !opens(fences->text, at))
        at += run_length(at);
    return at;
}

/* Backticks amid a line belong to the code, unless no line of its own closes the block. */
static const char *find_closing_fence(const char *lines, const char *fence, size_t length)
{
    const char *inner = NULL;
    for (const char *at = lines; (at = strchr(at, *fence)); at += run_length(at)) {
        if (run_length(at) < length)
            continue;
        if (margin_before(lines, at, MARGIN_CHARACTERS))
            return inner && !strchr(" \t\r\n", at[run_length(at)]) ? inner : at;
        inner = inner ? inner : at;
    }
    return inner;
}

bool fences_next(struct fences *fences, struct fenced *ret_block)
{
    if (!fences->rest)
        fences->rest = fences->text;
    const char *fence = find_opener(fences);
    size_t length = !fence ? 0 : fences->opener ? strlen(fences->opener) : run_length(fence);
    const char *title_end = fence ? strchr(fence + length, '\n') : NULL;
    if (!title_end)
        return false;

    const char *lines = title_end + 1;
    const char *end =
        fences->closer ? strstr(lines, fences->closer) : find_closing_fence(lines, fence, length);
    const char *margin = margin_before(fences->text, fence, fences->opener ? " " : LIST_CHARACTERS);
    *ret_block = (struct fenced){
        .title = text_trim((struct slice){ fence + length, (size_t)(title_end - fence) - length }),
        .lines = { lines, end ? (size_t)(end - lines) : strlen(lines) },
        .margin = margin ? (size_t)(fence - margin) : 0,
        .is_quoted = margin && memchr(margin, '>', (size_t)(fence - margin)),
        .is_closed = end != NULL,
    };
    fences->rest = lines + ret_block->lines.size;
    if (end)
        fences->rest += fences->closer ? strlen(fences->closer) : length;
    return true;
}

struct buffer fenced_code(const struct fenced *block)
{
    struct buffer code = { 0 };
    const char *blanks = block->is_quoted ? MARGIN_CHARACTERS : " \t";
    for (struct slice rest = block->lines; rest.size > 0;) {
        for (size_t i = 0; i < block->margin && rest.size > 0 && strchr(blanks, *rest.data); i++)
            rest = slice_from(rest, 1);
        const char *end = memchr(rest.data, '\n', rest.size);
        size_t size = end ? (size_t)(end - rest.data) : rest.size;
        buffer_add(&code, rest.data, size - (end && size > 0 && rest.data[size - 1] == '\r'));
        buffer_add_text(&code, end ? "\n" : "");
        rest = slice_from(rest, size + (end != NULL));
    }
    return code;
}
