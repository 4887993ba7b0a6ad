#include "worker/plan/secrets.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"

#define KEY "line-one-of-it\nline-two-of-it\nend\n"
#define PEM "-----BEGIN KEY-----\nMC4CAQAwBQYD\n-----END KEY-----\n"

static const struct {
    const char *a, *b; /* The values of the secrets "a" and "b.key". */
    const char *text, *clean;
    bool is_cut;
} texts[] = {
    { "hunter2hunter2", .text = "", "" },
    { "hunter2hunter2", .text = "hunter2 hunter", "hunter2 hunter" },
    { "hunter2-x", .text = "<hunter2-x|hunter2-x>", "<[REDACTED:A]|[REDACTED:A]>" },
    { "12345678", "12345678-90", .text = "12345678-90 12345678", "[REDACTED:B_KEY] [REDACTED:A]" },
    { "12345678", "12345678", .text = "12345678", "[REDACTED:A]" },
    { "abcd1234", "1234wxyz", .text = "(abcd1234wxyz)", "([REDACTED:A][REDACTED:B_KEY])" },
    { "1234", .text = "the pin is 1234.", "[REDACTED:A]" },
    { "1234", "abcd1234", .text = "it is abcd1234.", "it is [REDACTED:B_KEY]." },
    { "  hunter2-x ", .text = "<hunter2-x>", "<[REDACTED:A]>" },
    { "pa\"ss\\wo/rd", .text = "pa\\\"ss\\\\wo\\/rd pa\"ss\\wo/rd", "[REDACTED:A] [REDACTED:A]" },
    { "it's \"mine\"", .text = "KeyError('it\\'s \"mine\"')", "KeyError('[REDACTED:A]')" },
    { "éclair😀", .text = "\\u00E9clair\\ud83d\\ude00!", "[REDACTED:A]!" },
    { "p@ss/w+rd é", .text = "db://me:p%40ss%2fw%2Brd%20%C3%A9@h", "db://me:[REDACTED:A]@h" },
    { "p@ss/w+rd é", .text = "?q=p@ss/w+rd%20%C3%A9&", "?q=[REDACTED:A]&" },
    { "open sesame 100%", .text = "key=open+sesame+100%25&", "key=[REDACTED:A]&" },
    { "p@ssword", .text = "100% p%4 p%zz p%40ss", "100% p%4 p%zz p%40ss" },
    { "pass@word", .text = "a pass%4", "a [REDACTED:A]", .is_cut = true },
    { "hunter2-x", .text = "aHVudGVyMi14", "[REDACTED:A]" },
    { "hunter2-x", .text = "Basic YWRhOmh1bnRlcjIteA==", "Basic YWRhOm[REDACTED:A]A==" },
    { "hunter2-x", .text = "Basic YWRhbTpodW50ZXIyLXg=", "Basic YWRhbTp[REDACTED:A]g=" },
    { "1234", .text = "MTIzNA==", "MTIzNA==" },
    { KEY, .text = KEY, "[REDACTED:A]\n" },
    { KEY, .text = "\"line-one-of-it\\nline-two-of-it\\nend\"", "\"[REDACTED:A]\"" },
    { KEY, .text = "> line-one-of-it\r\n> line-two-of-it", "> [REDACTED:A]\r\n> [REDACTED:A]" },
    { KEY, .text = "the end", "the end" },
    { PEM, .text = PEM, "[REDACTED:A]\n" },
    { PEM, .text = "-----BEGIN KEY----- -----END KEY-----",
      "-----BEGIN KEY----- -----END KEY-----" },
    { "x\n-----BEGIN KEY----- MC4C -----END KEY-----",
      .text = "-----BEGIN KEY----- MC4C -----END KEY-----", "[REDACTED:A]" },
    { "hunter2-x", .text = "a hunt b hunte", "a hunt b [REDACTED:A]", .is_cut = true },
    { "key-éclairs", .text = "a key-\\u00", "a [REDACTED:A]", .is_cut = true },
    { "sk_live_12345", .text = "processing orders", "processing orders", .is_cut = true },
    { "sk_live_12345", .text = "a sk_", "a sk_", .is_cut = true },
    { "sk_live_12345", .text = "a \\", "a \\", .is_cut = true },
    { "1234", .text = "a 12", "a [REDACTED:A]", .is_cut = true },
};

TEST_ROWS(a_value_is_replaced_by_its_marker, texts)
{
    DONE(secrets_done) struct secrets secrets = { 0 };
    if (row->b)
        secrets_add(&secrets, "b.key", row->b);
    secrets_add(&secrets, "a", row->a);
    AUTO_BUFFER struct buffer clean = secrets_redact(&secrets, slice_of(row->text), row->is_cut);
    ck_assert_str_eq(buffer_text(&clean), row->clean);
    ck_assert_str_eq(secrets_value(&secrets, "a"), row->a);
    ck_assert_ptr_null(secrets_value(&secrets, "c"));
}

TEST(strings_keys_and_numbers_are_redacted_and_the_rest_is_kept)
{
    DONE(secrets_done) struct secrets secrets = { 0 };
    secrets_add(&secrets, "pin", "12345678");
    AUTO_JSON struct json *value =
        test_json("{`a`:[`x12345678`,12345678,1.0,null,{},`\\u0000`],`12345678`:true,"
                  "`[REDACTED:PIN]`:false}");
    AUTO_JSON struct json *clean = secrets_redact_json(&secrets, value);
    assert_json(clean, "{`a`:[`x[REDACTED:PIN]`,`[REDACTED:PIN]`,1.0,null,{},`\\u0000`],"
                       "`[REDACTED:PIN]`:false}");
}

/* Few characters, so that values overlap and hold each other. None is in a marker. */
static void add_random(struct buffer *out, uint64_t *seed, size_t count)
{
    static const char *const characters[] = { "a", "b", "u", "n", "\\", "\"", "/", "é", "😀" };
    while (count-- > 0)
        buffer_add_text(out, characters[test_random(seed, ARRAY_LENGTH(characters))]);
}

static char *escaped(const char *value, enum json_style style)
{
    AUTO_JSON struct json *string = json_new_string(value);
    AUTO_FREE char *quoted = json_print(string, style);
    return memory_copy(quoted + 1, strlen(quoted) - 2);
}

static void add_spellings(struct secrets *secrets, struct strings *spellings, const char *start,
                          uint64_t *seed)
{
    for (char ref[] = "X"; *ref <= 'Z'; ++*ref) {
        AUTO_BUFFER struct buffer value = { 0 };
        buffer_add_text(&value, start);
        add_random(&value, seed, SECRET_SHORT_BYTES + test_random(seed, 6));
        secrets_add(secrets, ref, buffer_text(&value));
        strings_add(spellings, buffer_text(&value));
        strings_add_owned(spellings, escaped(buffer_text(&value), JSON_COMPACT));
        strings_add_owned(spellings, escaped(buffer_text(&value), JSON_CANONICAL));
    }
}

TEST_LOOP(no_spelling_of_a_value_survives_and_no_other_text_is_lost, 20, NULL)
{
    uint64_t seed = (uint64_t)_i + 1;
    for (int round = 0; round < 100; round++) {
        DONE(secrets_done) struct secrets secrets = { 0 };
        AUTO_STRINGS struct strings spellings = { 0 };
        add_spellings(&secrets, &spellings, "", &seed);

        AUTO_BUFFER struct buffer text = { 0 };
        size_t commas = 0;
        for (int part = 0; part < 12; part++) {
            add_random(&text, &seed, test_random(&seed, 4));
            buffer_add_text(&text, spellings.items[test_random(&seed, spellings.count)]);
            bool has_comma = test_random(&seed, 2);
            buffer_add_text(&text, has_comma ? "," : "");
            commas += has_comma;
        }
        AUTO_BUFFER struct buffer clean = secrets_redact(&secrets, buffer_slice(&text), false);
        for (size_t i = 0; i < spellings.count; i++)
            ck_assert_msg(!strstr(clean.data, spellings.items[i]), "%s shows in %s",
                          spellings.items[i], clean.data);
        for (size_t i = 0; i < clean.size; i++)
            commas -= clean.data[i] == ',';
        ck_assert_uint_eq(commas, 0);
        ck_assert(utf8_is_valid(buffer_slice(&clean)));
    }
}

TEST_LOOP(nothing_of_a_value_shows_wherever_it_is_cut_past_its_start, 20, NULL)
{
    uint64_t seed = (uint64_t)_i + 1;
    DONE(secrets_done) struct secrets secrets = { 0 };
    AUTO_STRINGS struct strings spellings = { 0 };
    add_spellings(&secrets, &spellings, "key-", &seed);
    for (size_t i = 0; i < spellings.count; i++) {
        for (struct slice text = slice_of(spellings.items[i]); text.size >= SECRET_CUT_BYTES;
             text.size--) {
            AUTO_BUFFER struct buffer clean = secrets_redact(&secrets, text, true);
            ck_assert_msg(strspn(clean.data, "[REDACTED:XYZ]") == clean.size, "%.*s gives %s",
                          (int)text.size, text.data, clean.data);
        }
    }
}

/* Work for each line, or each byte, of the value would not end before these two tests do. */
TEST(many_lines_cost_little_in_a_text_of_backslashes)
{
    AUTO_BUFFER struct buffer value = { 0 };
    for (int i = 0; i < 5000; i++)
        buffer_printf(&value, "line-%05d\n", i);
    DONE(secrets_done) struct secrets secrets = { 0 };
    secrets_add(&secrets, "a", buffer_text(&value));
    AUTO_BUFFER struct buffer text = { 0 };
    while (text.size < MIB)
        buffer_add_char(&text, '\\');
    buffer_add_text(&text, "line-04321");
    AUTO_BUFFER struct buffer clean = secrets_redact(&secrets, buffer_slice(&text), false);
    ck_assert_uint_gt(clean.size, MIB);
    ck_assert_str_eq(clean.data + MIB, "[REDACTED:A]");
}

TEST(a_text_that_nearly_spells_a_value_everywhere_is_replaced_whole)
{
    AUTO_FREE char *value = string_format("%060000d", 1);
    AUTO_FREE char *text = string_format("%01000000d", 2);
    DONE(secrets_done) struct secrets secrets = { 0 };
    secrets_add(&secrets, "a", value);
    AUTO_BUFFER struct buffer clean = secrets_redact(&secrets, slice_of(text), false);
    ck_assert_str_eq(buffer_text(&clean), "[REDACTED:A]");
}
