#include "shared/policy/skip_cause.h"

#include <string.h>

#include "shared/base/text.h"

#define QUOTED_BYTES 120

static void add_quoted(struct buffer *out, const struct json *value)
{
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    struct slice cut = utf8_prefix(slice_of(text), QUOTED_BYTES);
    buffer_add_slice(out, cut);
    buffer_add_text(out, text[cut.size] ? "..." : "");
}

/* Mends each token that leads nowhere with the nearest name that the record has at that point.
 * Gives NULL unless the mended pointer leads somewhere. */
static char *mend_tokens(const struct json *root, const char *pointer)
{
    AUTO_BUFFER struct buffer mended = { 0 };
    for (const struct json *parent = root; *pointer == '/';) {
        size_t size = 1 + strcspn(pointer + 1, "/");
        AUTO_FREE char *step = memory_copy(pointer, size);
        const struct json *child = json_at(parent, step);
        struct suggestion meant = { .word = step + 1 };
        JSON_FOR_EACH(member, !child && json_type(parent) == JSON_OBJECT ? parent : NULL)
            suggestion_offer(&meant, json_key(member));
        if (child)
            buffer_add_text(&mended, step);
        else if (meant.best)
            json_pointer_add(&mended, meant.best);
        else
            return NULL;
        parent = child ? child : json_get(parent, meant.best);
        pointer += size;
    }
    return buffer_take_text(&mended);
}

static void suggest_pointer(struct buffer *out, const struct binding *binding,
                            const struct bound_record *record, const char *pointer)
{
    const char *inside = text_after(pointer, "/value/") ? pointer + strlen("/value") : NULL;
    bool needs_envelope = text_equal(pointer, "/key") || text_after(pointer, "/key/") ||
                          text_after(pointer, "/headers/");
    AUTO_FREE char *mended = mend_tokens(record->root, pointer);
    if (!binding->has_envelope && inside && json_at(record->value, inside))
        buffer_printf(out, "; did you mean %.200s, or `envelope: true`?", inside);
    else if (mended)
        buffer_printf(out, "; did you mean %.200s?", mended);
    else if (!binding->has_envelope && needs_envelope)
        buffer_add_text(out, "; pointers see the key and the headers only with `envelope: true`");
}

static bool swaps_neighbours(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return a[0] && b[0] && a[0] == b[1] && a[1] == b[0] && text_equal(a + 2, b + 2);
}

/* Most records that a sound filter skips have a similar value, such as "u" for "c" or "updated" for
 * "created". So only case, quotes, or one slip in a word count as a mistake. */
static bool is_near(const struct json *allowed, const struct json *found)
{
    AUTO_FREE char *printed_allowed = json_print(allowed, JSON_COMPACT);
    AUTO_FREE char *printed_found = json_print(found, JSON_COMPACT);
    const char *wanted = json_string(allowed) ? json_string(allowed) : printed_allowed;
    const char *given = json_string(found) ? json_string(found) : printed_found;
    if (strcasecmp(wanted, given) == 0)
        return true;
    if (!json_string(allowed) || !json_string(found) || strlen(wanted) < 4 ||
        strpbrk(wanted, "0123456789"))
        return false;
    struct suggestion meant = { .word = wanted };
    suggestion_offer(&meant, given);
    return (meant.best && meant.distance <= 1) || swaps_neighbours(wanted, given);
}

static void suggest_value(struct buffer *out, const struct json *condition,
                          const struct json *found)
{
    bool is_list = json_type(condition) == JSON_ARRAY;
    bool is_slip = !is_list && is_near(condition, found);
    JSON_FOR_EACH(allowed, is_list ? condition : NULL)
        is_slip = is_slip || is_near(allowed, found);
    if (!is_slip)
        return;
    buffer_add_text(out, "; did you mean ");
    add_quoted(out, found);
    buffer_add_char(out, '?');
}

/* `whose` names the conditions in the text. */
static char *explain_when(const struct binding *binding, const struct bound_record *record,
                          const struct json *when, const char *whose)
{
    const struct json *condition = bound_record_find_unmet(record, when);
    const char *pointer = json_key(condition);
    const struct json *found = json_at(record->root, pointer);
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "%s wants %.200s to be %s", whose, *pointer ? pointer : "the record",
                  json_type(condition) == JSON_ARRAY ? "one of " : "");
    add_quoted(&text, condition);
    buffer_add_text(&text, ", but the record has ");
    if (found) {
        add_quoted(&text, found);
        suggest_value(&text, condition, found);
    } else {
        buffer_add_text(&text, "nothing there");
        suggest_pointer(&text, binding, record, pointer);
    }
    return buffer_take_text(&text);
}

void skip_explain(const struct binding *binding, const struct bound_record *record,
                  struct strings *causes)
{
    switch (record->skip) {
    case SKIP_NONE:
        break;
    case SKIP_TOMBSTONE:
        strings_add(causes, "it is a tombstone, which runs only with `envelope: true`");
        break;
    case SKIP_WHEN:
        strings_add_owned(causes, explain_when(binding, record, binding->when, "`when`"));
        break;
    case SKIP_NO_ROUTE:
        strings_add(causes, "no route matches");
        for (size_t i = 0; i < binding->route_count; i++) {
            const struct binding_route *route = &binding->routes[i];
            AUTO_FREE char *whose = string_format("/routes/%zu (%.100s)", i, route->unit);
            strings_add_owned(causes, explain_when(binding, record, route->when, whose));
        }
        break;
    case SKIP_EMPTY_LIST:
        strings_add(causes, "the list of `for_each` is empty");
        break;
    }
}
