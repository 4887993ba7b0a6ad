#include "worker/plan/input.h"

#include "shared/base/text.h"
#include "tests/support/test.h"

static int inject(const char *mode_name, const char *payload, struct injection *injection,
                  struct error *err)
{
    int mode = text_choice(mode_name, input_mode_names);
    ck_assert_int_ge(mode, 0);
    AUTO_JSON struct json *input = NULL;
    ck_assert_int_eq(json_parse(slice_of(payload), &input, err), 0);
    return input_inject((enum input_mode)mode, input, INPUT_FILE_NAME, injection, err);
}

/* Part of the message, or NULL. Zeroth lets the two quirks through, and loses input by them. */
static const char *refusal(const struct json *vector)
{
    const char *name = json_get_string(vector, "name");
    if (text_equal(name, "env_vars_colliding_keys"))
        return "would both become ZEROTH_INPUT_A_B";
    if (text_equal(name, "cli_args_empty_key"))
        return "an empty key";
    return json_at(vector, "/expect/error") ? "must be an object" : NULL;
}

static void assert_list(const struct strings *list, const struct strings *expected)
{
    ck_assert_uint_eq(list->count, expected->count);
    for (size_t i = 0; i < list->count; i++)
        ck_assert_str_eq(list->items[i], expected->items[i]);
}

TEST_VECTORS(a_unit_gets_the_input_that_zeroth_gives_it, "inject_input")
{
    DONE(injection_done) struct injection got = { 0 };
    struct error err;
    int status =
        inject(json_get_string(vector, "mode"), json_get_string(vector, "payload"), &got, &err);
    if (refusal(vector)) {
        ASSERT_FAILS(status, ERR_INPUT_INVALID, refusal(vector));
        return;
    }
    ASSERT_OK(status);

    DONE(injection_done)
    struct injection want = {
        .stdin_bytes = vector_bytes(vector, "/expect/stdin"),
        .file = vector_bytes(vector, "/expect/file"),
    };
    json_to_strings(json_at(vector, "/expect/argv"), &want.arguments);
    JSON_FOR_EACH(variable, json_at(vector, "/expect/env"))
        strings_set_variable(&want.variables, json_key(variable), json_string(variable));
    ck_assert_str_eq(buffer_text(&got.stdin_bytes), buffer_text(&want.stdin_bytes));
    ck_assert_str_eq(buffer_text(&got.file), buffer_text(&want.file));
    assert_list(&got.arguments, &want.arguments);
    assert_list(&got.variables, &want.variables);
}

static const char *const with_nul[] = { "{\"s\":\"a\\u0000b\"}", "{\"a\\u0000b\":1}" };

TEST_ROWS(an_argument_cannot_carry_nul, with_nul)
{
    DONE(injection_done) struct injection got = { 0 };
    struct error err;
    ASSERT_FAILS(inject("cli_args", *row, &got, &err), ERR_INPUT_INVALID, "NUL");
}
