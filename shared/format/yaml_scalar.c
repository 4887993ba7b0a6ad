#include "shared/format/yaml_scalar.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

#define DIGITS "0123456789"
#define NUMBER_START "+-." DIGITS
#define BOTH (YAML_DIALECT_1_1 | YAML_DIALECT_1_2)

enum meaning {
    MEANS_NULL,
    MEANS_TRUE,
    MEANS_FALSE,
    MEANS_DECIMAL,
    MEANS_PREFIXED, /* An integer after 0b, 0o or 0x. */
    MEANS_BASE_60,
    MEANS_OCTAL_OR_DECIMAL,
    MEANS_FOREIGN,
};

/* The first row that matches decides. Text that matches none is a string. */
static const struct form {
    unsigned dialects;
    enum meaning meaning;
    const char *type;
    const char *starts; /* The possible first characters, which spare most text the pattern. */
    const char *pattern;
} forms[] = {
    { BOTH, MEANS_NULL, "null", "~nN", "^(~|null|Null|NULL)?$" },
    { BOTH, MEANS_TRUE, "bool", "tT", "^(true|True|TRUE)$" },
    { BOTH, MEANS_FALSE, "bool", "fF", "^(false|False|FALSE)$" },
    { BOTH, MEANS_FOREIGN, "float", "+-.", "^([-+]?\\.(inf|Inf|INF)|\\.(nan|NaN|NAN))$" },

    { YAML_DIALECT_1_2, MEANS_DECIMAL, "int", NUMBER_START, "^[-+]?(0|[1-9][0-9]*)$" },
    { YAML_DIALECT_1_2, MEANS_OCTAL_OR_DECIMAL, "int", "+-0", "^[-+]?0[0-9]+$" },
    { YAML_DIALECT_1_2, MEANS_PREFIXED, "int", "0", "^0(o[0-7]+|x[0-9a-fA-F]+)$" },
    { YAML_DIALECT_1_2, MEANS_DECIMAL, "float", NUMBER_START,
      "^[-+]?(\\.[0-9]+|[0-9]+(\\.[0-9]*)?)([eE][-+]?[0-9]+)?$" },

    { YAML_DIALECT_1_1, MEANS_TRUE, "bool", "yYoO", "^(yes|Yes|YES|on|On|ON)$" },
    { YAML_DIALECT_1_1, MEANS_FALSE, "bool", "nNoO", "^(no|No|NO|off|Off|OFF)$" },
    { YAML_DIALECT_1_1, MEANS_DECIMAL, "int", NUMBER_START,
      "^[-+]?(0[0_]*([1-7]_*)?|[1-9][0-9_]*)$" },
    { YAML_DIALECT_1_1, MEANS_OCTAL_OR_DECIMAL, "int", "+-0", "^[-+]?0[0-7_]+$" },
    { YAML_DIALECT_1_1, MEANS_PREFIXED, "int", "+-0",
      "^[-+]?0(b_*[01][01_]*|x_*[0-9a-fA-F][0-9a-fA-F_]*)$" },
    { YAML_DIALECT_1_1, MEANS_BASE_60, "int", NUMBER_START, "^[-+]?[1-9][0-9_]*(:[0-5]?[0-9])+$" },
    { YAML_DIALECT_1_1, MEANS_DECIMAL, "float", NUMBER_START,
      "^([-+]?[0-9][0-9_]*\\.|\\.[0-9])[0-9_]*([eE][-+][0-9]+)?$" },
    { YAML_DIALECT_1_1, MEANS_BASE_60, "float", NUMBER_START,
      "^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\\.[0-9_]*$" },
    { YAML_DIALECT_1_1, MEANS_FOREIGN, "timestamp", DIGITS,
      "^[0-9]{4}-([0-9]{2}-[0-9]{2}|[0-9]{1,2}-[0-9]{1,2}([Tt]|[ \t]+)[0-9]{1,2}(:[0-9]{2}){2}"
      "(\\.[0-9]*)?([ \t]*(Z|[-+][0-9]{1,2}(:[0-9]{2})?))?)$" },
};

static regex_t patterns[ARRAY_LENGTH(forms)];

static void compile_patterns(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
        if (regcomp(&patterns[i], forms[i].pattern, REG_EXTENDED | REG_NOSUB) != 0)
            abort(); /* The patterns are ours, so memory has run out. */
}

static const struct form *form_of(enum yaml_dialect dialect, struct slice text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_patterns);

    if (strlen(text.data) != text.size)
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
        if ((forms[i].dialects & dialect) && strchr(forms[i].starts, text.data[0]) &&
            regexec(&patterns[i], text.data, 0, NULL, 0) == 0)
            return &forms[i];
    return NULL;
}

/* JSON wants no leading zero, and a digit on each side of a point. */
static void add_decimal(struct buffer *out, const char *digits)
{
    digits += strspn(digits, "0");
    if (strspn(digits, DIGITS) == 0)
        buffer_add_char(out, '0');
    for (; *digits; digits++) {
        buffer_add_char(out, *digits);
        if (*digits == '.' && strspn(digits + 1, DIGITS) == 0)
            buffer_add_char(out, '0');
    }
}

static bool add_prefixed(struct buffer *out, const char *digits)
{
    int base = digits[1] == 'x' ? 16 : digits[1] == 'o' ? 8 : 2;
    errno = 0;
    uintmax_t value = strtoumax(digits + 2, NULL, base);
    if (errno != 0)
        return false;
    buffer_printf(out, "%ju", value);
    return true;
}

static bool add_base_60(struct buffer *out, const char *digits)
{
    char *rest;
    errno = 0;
    uintmax_t value = strtoumax(digits, &rest, 10);
    if (errno != 0)
        return false;
    while (*rest == ':')
        if (__builtin_mul_overflow(value, 60, &value) ||
            __builtin_add_overflow(value, strtoumax(rest + 1, &rest, 10), &value))
            return false;
    buffer_printf(out, "%ju%s", value, text_equal(rest, ".") ? ".0" : rest);
    return true;
}

static int read_number(enum meaning meaning, const char *text, bool add_point,
                       struct json **ret_value, struct error *err)
{
    AUTO_BUFFER struct buffer digits = { 0 };
    for (const char *at = text + strspn(text, "+-"); *at; at++)
        if (*at != '_')
            buffer_add_char(&digits, *at);

    AUTO_BUFFER struct buffer number = { 0 };
    if (text[0] == '-')
        buffer_add_char(&number, '-');
    if (meaning == MEANS_DECIMAL)
        add_decimal(&number, buffer_text(&digits));
    else if (!(meaning == MEANS_PREFIXED ? add_prefixed : add_base_60)(&number,
                                                                       buffer_text(&digits)))
        return error_set(err, ERR_MALFORMED,
                         "this number needs more than 64 bits; write it in decimal, or put it in "
                         "quotes if it is text");
    if (add_point)
        buffer_add_text(&number, ".0");

    *ret_value = json_new_number(buffer_text(&number));
    return 0;
}

struct json *yaml_foreign_value(const char *type, struct json *content)
{
    AUTO_FREE char *tag = string_format("!!%s", type);
    struct json *object = json_new_object();
    json_add(object, tag, content);
    return object;
}

int yaml_scalar_read(enum yaml_dialect dialect, const char *type, struct slice text,
                     struct json **ret_value, struct error *err)
{
    if (dialect == YAML_DIALECT_1_1 && text_equal(type, "binary")) {
        *ret_value = yaml_foreign_value(type, json_new_bytes(text));
        return 0;
    }

    const struct form *form = text_equal(type, "str") ? NULL : form_of(dialect, text);
    const char *looks_like = form ? form->type : "str";
    bool widened = text_equal(type, "float") && text_equal(looks_like, "int");
    if (type && !widened && !text_equal(type, looks_like))
        return error_set(err, ERR_MALFORMED, "this value does not fit its tag; remove the tag");
    if (!form) {
        *ret_value = json_new_bytes(text);
        return 0;
    }

    switch (form->meaning) {
    case MEANS_NULL:
        *ret_value = json_new_null();
        return 0;
    case MEANS_TRUE:
    case MEANS_FALSE:
        *ret_value = json_new_boolean(form->meaning == MEANS_TRUE);
        return 0;
    case MEANS_DECIMAL:
    case MEANS_PREFIXED:
    case MEANS_BASE_60:
        return read_number(form->meaning, text.data, widened, ret_value, err);
    case MEANS_OCTAL_OR_DECIMAL:
        return error_set(err, ERR_MALFORMED,
                         "a number with a leading zero is octal to some readers and decimal to "
                         "others; drop the zero, or put it in quotes if it is text");
    case MEANS_FOREIGN:
        if (dialect == YAML_DIALECT_1_2)
            return error_set(err, ERR_MALFORMED,
                             "a number must be finite; put this in quotes if it is text");
        *ret_value = yaml_foreign_value(form->type, json_new_bytes(text));
        return 0;
    }
    abort();
}
