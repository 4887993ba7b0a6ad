#include "shared/format/schema/ecma.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define HEX_DIGITS "0123456789abcdefABCDEF"
/* The letters left whose escapes mean to PCRE2 what they mean to ECMA-262, or else to Pydantic. */
#define PLAIN_ESCAPES "AaBbcdfknrtwz"
#define REPEAT_MAX 65535 /* PCRE2 refuses more. */

/* The insides of character classes. PCRE2's own \s is either ASCII or a different set. */
#define SPACES "\\t-\\r \\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES                                                                                 \
    "\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e"      \
    "\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\\u{10ffff}"
#define LINE_ENDS "\\n\\r\\u2028\\u2029"
/* PCRE2 10.42 gets \D and \W wrong in a class that also has a \p, and a repeat of [] too. */
#define NOT_DIGITS "\\x00-/:-\\u{10ffff}"
#define NOT_WORD "\\x00-/:-@\\[-\\^`{-\\u{10ffff}"
#define EVERYTHING "\\x00-\\u{10ffff}"

/* PCRE2 knows Unicode's general categories only by their short names. */
static const char *const categories[][2] = {
    { "Letter", "L" },
    { "Cased_Letter", "L&" },
    { "Uppercase_Letter", "Lu" },
    { "Lowercase_Letter", "Ll" },
    { "Titlecase_Letter", "Lt" },
    { "Modifier_Letter", "Lm" },
    { "Other_Letter", "Lo" },
    { "Mark", "M" },
    { "Combining_Mark", "M" },
    { "Nonspacing_Mark", "Mn" },
    { "Spacing_Mark", "Mc" },
    { "Enclosing_Mark", "Me" },
    { "Number", "N" },
    { "Decimal_Number", "Nd" },
    { "digit", "Nd" },
    { "Letter_Number", "Nl" },
    { "Other_Number", "No" },
    { "Punctuation", "P" },
    { "punct", "P" },
    { "Connector_Punctuation", "Pc" },
    { "Dash_Punctuation", "Pd" },
    { "Open_Punctuation", "Ps" },
    { "Close_Punctuation", "Pe" },
    { "Initial_Punctuation", "Pi" },
    { "Final_Punctuation", "Pf" },
    { "Other_Punctuation", "Po" },
    { "Symbol", "S" },
    { "Math_Symbol", "Sm" },
    { "Currency_Symbol", "Sc" },
    { "Modifier_Symbol", "Sk" },
    { "Other_Symbol", "So" },
    { "Separator", "Z" },
    { "Space_Separator", "Zs" },
    { "Line_Separator", "Zl" },
    { "Paragraph_Separator", "Zp" },
    { "Other", "C" },
    { "Control", "Cc" },
    { "cntrl", "Cc" },
    { "Format", "Cf" },
    { "Surrogate", "Cs" },
    { "Private_Use", "Co" },
    { "Unassigned", "Cn" },
};

struct translator {
    const char *at;
    struct buffer *out;
    bool in_class;
    bool dot_matches_all;
    size_t longest_repeat;
};

static void replace(struct translator *translator, size_t size, const char *text)
{
    translator->at += size;
    buffer_add_text(translator->out, text);
}

static void copy(struct translator *translator, size_t size)
{
    buffer_add(translator->out, translator->at, size);
    translator->at += size;
}

/* Whether `text` starts with an escape that stands for many characters. */
static bool is_set_escape(const char *text)
{
    return text[0] == '\\' && text[1] && strchr("dDsSwWpP", text[1]);
}

/* The value of the \uXXXX that `text` starts with, or 0. */
static unsigned long code_unit(const char *text)
{
    if (!text_after(text, "\\u") || strspn(text + 2, HEX_DIGITS) < 4)
        return 0;
    return strtoul((char[]){ text[2], text[3], text[4], text[5], '\0' }, NULL, 16);
}

/* \xXX, \uXXXX, \UXXXXXXXX, or any of them with its digits in braces. PCRE2 would take what it does
 * not know of these for plain letters. */
static int translate_code_point(struct translator *translator, struct error *err)
{
    const char *at = translator->at;
    unsigned long high = code_unit(at);
    unsigned long low = high >> 10 == 0xD800 >> 10 ? code_unit(at + 6) : 0;
    if (low >> 10 == 0xDC00 >> 10) {
        buffer_printf(translator->out, "\\u{%lx}",
                      0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
        translator->at += 12;
        return 0;
    }

    bool has_braces = at[2] == '{';
    const char *digits = at + 2 + has_braces;
    size_t found = strspn(digits, HEX_DIGITS);
    size_t usual = at[1] == 'x' ? 2 : at[1] == 'u' ? 4 : 8;
    if (has_braces ? found == 0 || digits[found] != '}' : found < usual)
        return error_set(err, ERR_MALFORMED, "\\%c needs %zu hexadecimal digits, or some in braces",
                         at[1], usual);
    size_t count = has_braces ? found : usual;
    buffer_printf(translator->out, "\\u{%.*s}", (int)count, digits);
    translator->at = digits + count + has_braces;
    return 0;
}

static void translate_property(struct translator *translator)
{
    copy(translator, 2);
    if (*translator->at != '{')
        return;
    copy(translator, 1);
    if (text_after(translator->at, "General_Category=") || text_after(translator->at, "gc="))
        translator->at = strchr(translator->at, '=') + 1;

    struct slice name = { translator->at, strcspn(translator->at, "}") };
    for (size_t i = 0; i < ARRAY_LENGTH(categories); i++)
        if (slice_equal(name, slice_of(categories[i][0])))
            replace(translator, name.size, categories[i][1]);
    copy(translator, strcspn(translator->at, "}"));
    copy(translator, *translator->at == '}');
}

static int translate_escape(struct translator *translator, struct error *err)
{
    bool is_set = is_set_escape(translator->at);

    switch (translator->at[1]) {
    case 's':
        replace(translator, 2, translator->in_class ? SPACES : "[" SPACES "]");
        break;
    case 'S':
        replace(translator, 2, translator->in_class ? NOT_SPACES : "[^" SPACES "]");
        break;
    case 'D':
        replace(translator, 2, translator->in_class ? NOT_DIGITS : "\\D");
        break;
    case 'W':
        replace(translator, 2, translator->in_class ? NOT_WORD : "\\W");
        break;
    case 'v':
        replace(translator, 2, "\\x0b");
        break;
    case 'Z': /* Python's very end. PCRE2's would pass over a line end. */
        replace(translator, 2, "\\z");
        break;
    case 'x':
    case 'u':
    case 'U':
        return translate_code_point(translator, err);
    case 'p':
    case 'P':
        translate_property(translator);
        break;
    default:
        if (isalpha((unsigned char)translator->at[1]) && !strchr(PLAIN_ESCAPES, translator->at[1]))
            return error_set(err, ERR_MALFORMED, "\\%c is not supported", translator->at[1]);
        copy(translator, strnlen(translator->at, 2));
    }

    /* [\w-.] is no range. */
    if (is_set && translator->in_class && *translator->at == '-')
        replace(translator, 1, "\\-");
    return 0;
}

static void translate_in_class(struct translator *translator)
{
    const char *at = translator->at;
    size_t name_size = text_after(at, "[:") ? strspn(at + 2, LOWER_CASE) : 0;

    if (name_size > 0 && text_after(at + 2 + name_size, ":]")) {
        copy(translator, name_size + 4); /* Pydantic's patterns may hold [:alpha:]. */
    } else if (*at == '[' || (*at == '-' && is_set_escape(at + 1))) {
        buffer_add_char(translator->out, '\\');
        copy(translator, 1);
    } else {
        translator->in_class = *at != ']';
        copy(translator, 1);
    }
}

/* The flags s and x change what the rest of the text means, and a (*VERB) can lift limits. */
static int translate_group(struct translator *translator, struct error *err)
{
    const char *at = translator->at;
    if (at[1] == '*' || text_after(at, "(?#"))
        return error_set(err, ERR_MALFORMED, "(*VERB) and (?#comment) are not supported");

    size_t size = at[1] == '?' ? 2 + strspn(at + 2, "imnsxJU^-") : 1;
    if (memchr(at, 's', size) || memchr(at, 'x', size) || memchr(at, '^', size)) {
        if (translator->out->size > 0 || at[2 + strspn(at + 2, "ims")] != ')')
            return error_set(err, ERR_MALFORMED, "(?x) is not supported, and (?s) must come first");
        translator->dot_matches_all = true;
    }
    copy(translator, size);
    return 0;
}

static void translate_plain(struct translator *translator)
{
    const char *at = translator->at;
    size_t repeat = *at == '{' ? strtoul(at + 1, NULL, 10) : 0;
    if (repeat > translator->longest_repeat && repeat <= REPEAT_MAX)
        translator->longest_repeat = repeat;

    if (*at == '.' && !translator->dot_matches_all) {
        replace(translator, 1, "[^" LINE_ENDS "]");
        return;
    }
    if (text_after(at, "{,") && isdigit((unsigned char)at[2]) &&
        at[2 + strspn(at + 2, "0123456789")] == '}') {
        replace(translator, 1, "{0"); /* As Python reads it. PCRE2's releases disagree. */
        return;
    }
    if (text_after(at, "[]")) {
        replace(translator, 2, "[^" EVERYTHING "]");
        return;
    }
    copy(translator, 1);
    translator->in_class = *at == '[';
    /* PCRE2 would take [.a.] and [:a:] for POSIX's syntax. */
    if (translator->in_class && at[1] && strchr(".:=", at[1]))
        buffer_add_char(translator->out, '\\');
}

int ecma_translate(const char *source, struct buffer *out, size_t *ret_longest_repeat,
                   struct error *err)
{
    struct translator translator = { .at = source, .out = out };

    while (*translator.at) {
        if (text_after(translator.at, "\xC0\x80")) {
            replace(&translator, 2, "\\x00");
        } else if (*translator.at == '\\') {
            if (translate_escape(&translator, err) < 0)
                return -1;
        } else if (translator.in_class) {
            translate_in_class(&translator);
        } else if (*translator.at != '(') {
            translate_plain(&translator);
        } else if (translate_group(&translator, err) < 0) {
            return -1;
        }
    }
    *ret_longest_repeat = translator.longest_repeat;
    return 0;
}
