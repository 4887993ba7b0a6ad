/* PCRE2's own match limit starts afresh at each position in the text, does not count the characters
 * that a repeat runs over, and says nothing of what a search that ended has spent. So patterns are
 * compiled with a callout before every item, and the callout keeps the account. */
#include "shared/format/schema/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/json.h"
#include "shared/format/schema/ecma.h"

#define SOURCE_BYTES_MAX 4096
#define BACKTRACK_DEPTH_MAX 1000000
#define STEPS_PER_SEARCH 4
#define CHARACTERS_PER_STEP 8
/* A long class is a list that each character may be compared with in turn. */
#define ITEM_BYTES_PER_COMPARISON 32

#define OPTIONS                                                                                    \
    (PCRE2_UTF | PCRE2_NEVER_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_DOLLAR_ENDONLY |                \
     PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF | PCRE2_AUTO_CALLOUT)

struct pattern {
    pcre2_code *code;
    size_t longest_repeat;
    bool has_back_reference;
};

struct matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
    int64_t *steps_left;
    struct buffer text;

    size_t reach;     /* How far an item can read and then fail, which no callout would show. */
    size_t position;  /* In the text, at the last callout. */
    size_t item_size; /* Of the item that followed that callout. */
};

int pattern_compile(const char *source, struct pattern **ret_pattern, struct error *err)
{
    if (strlen(source) > SOURCE_BYTES_MAX)
        return error_set(err, ERR_MALFORMED, "it is longer than %d bytes", SOURCE_BYTES_MAX);

    AUTO_BUFFER struct buffer translated = { 0 };
    size_t longest_repeat;
    if (ecma_translate(source, &translated, &longest_repeat, err) < 0)
        return -1;

    pcre2_compile_context *context = memory_checked(pcre2_compile_context_create(NULL));
    pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALT_BSUX);
    int status;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)buffer_text(&translated), translated.size, OPTIONS,
                                     &status, &offset, context);
    pcre2_compile_context_free(context);
    if (!code) {
        char cause[128];
        pcre2_get_error_message(status, (PCRE2_UCHAR *)cause, sizeof cause);
        return error_set(err, ERR_MALFORMED, "%s", cause);
    }

    uint32_t last_reference;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &last_reference);
    *ret_pattern = NEW(struct pattern);
    **ret_pattern = (struct pattern){ code, longest_repeat, last_reference > 0 };
    return 0;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

static int charge_for_item(pcre2_callout_block *callout, void *context)
{
    struct matcher *matcher = context;
    size_t now = callout->current_position;
    size_t read = matcher->reach + (now > matcher->position ? now - matcher->position : 0);
    size_t comparisons = read * (1 + matcher->item_size / ITEM_BYTES_PER_COMPARISON);

    matcher->position = now;
    matcher->item_size = callout->next_item_length;
    *matcher->steps_left -= (int64_t)(1 + comparisons / CHARACTERS_PER_STEP);
    return *matcher->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

struct matcher *matcher_new(int64_t *steps_left)
{
    struct matcher *matcher = NEW(struct matcher);
    matcher->steps_left = steps_left;
    matcher->data = memory_checked(pcre2_match_data_create(1, NULL));
    matcher->context = memory_checked(pcre2_match_context_create(NULL));
    pcre2_set_callout(matcher->context, charge_for_item, matcher);
    pcre2_set_depth_limit(matcher->context, BACKTRACK_DEPTH_MAX);
    pcre2_set_heap_limit(matcher->context, PATTERN_MEMORY_MAX_MIB * KIB);
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    buffer_done(&matcher->text);
    free(matcher);
}

/* To ECMA-262 a lone surrogate is one character. PCRE2 agrees only if it does not check the text,
 * and then it relies on each character being well formed, which this function sees to. */
static void set_text(struct matcher *matcher, struct slice text)
{
    buffer_truncate(&matcher->text, 0);
    if (utf8_is_valid(text)) {
        buffer_add_slice(&matcher->text, text);
        return;
    }
    while (text.size > 0) {
        uint32_t code_point;
        text = slice_from(text, json_text_decode(text, &code_point));
        utf8_encode(&matcher->text, code_point);
    }
}

enum match matcher_search(struct matcher *matcher, const struct pattern *pattern, const char *text)
{
    set_text(matcher, slice_of(text));
    size_t size = matcher->text.size;

    *matcher->steps_left -= (int64_t)(STEPS_PER_SEARCH + size / CHARACTERS_PER_STEP);
    if (*matcher->steps_left < 0)
        return MATCH_OUT_OF_STEPS;

    bool may_read_all = pattern->has_back_reference || pattern->longest_repeat > size;
    matcher->reach = may_read_all ? size : pattern->longest_repeat;
    matcher->position = 0;
    matcher->item_size = 0;
    pcre2_set_match_limit(matcher->context, (uint32_t)*matcher->steps_left);

    int status = pcre2_match(pattern->code, (PCRE2_SPTR)buffer_text(&matcher->text), size, 0,
                             PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (status >= 0)
        return MATCH_FOUND;
    if (status == PCRE2_ERROR_NOMATCH)
        return MATCH_NONE;
    bool out_of_room = status == PCRE2_ERROR_HEAPLIMIT || status == PCRE2_ERROR_DEPTHLIMIT ||
                       status == PCRE2_ERROR_NOMEMORY;
    return out_of_room ? MATCH_OUT_OF_MEMORY : MATCH_OUT_OF_STEPS;
}
