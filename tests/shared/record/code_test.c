#include "shared/record/code.h"

#include "shared/record/request.h"
#include "tests/support/test.h"

#define AUTO_REQUEST DONE(request_done)

/* Gives the blocks as a worker gets them: from a request that has been checked. */
static int find(struct json *code, struct json **ret_blocks, struct error *err)
{
    AUTO_REQUEST struct request request = { 0 };
    struct json *document = json_new_object();
    json_add(document, "code", code);
    return request_adopt(document, &request, err) < 0 ? -1
                                                      : code_blocks(request.body, ret_blocks, err);
}

static struct json *with_text(const char *members, const char *text)
{
    struct json *code = test_json(members);
    json_put_string(code, "text", text);
    return code;
}

/* Each block is shown as <LANGUAGE>CODE. */
static const struct {
    const char *members, *text, *blocks;
} texts[] = {
    { "{}", "So:\n```python\na\n\nb\n```\nthen\n```sh\nc\n```", "<python>a\n\nb\n<sh>c\n" },
    { "{}", "```python\r\na\r\n\r\nb\rc\r\n```\r\n", "<python>a\n\nb\rc\n" },
    { "{}", "``` Python title=x \n```", "<Python title=x>" },
    { "{}", "see ```bash\nls``` and so on", "<bash>ls" },
    { "{}", "1. Run:\n\n   ```py\n   if a:\n       b\n\n c\n   ```\n", "<py>if a:\n    b\n\nc\n" },
    { "{}", "a:  ```py\n  b\n```", "<py>  b\n" },
    { "{}", "````py\na = '''\n```sh\nb\n```\n'''\n````", "<py>a = '''\n```sh\nb\n```\n'''\n" },
    { "{}", "```json\n{}\n```\n```\na\n```\n```sh\nb\n```", "<json>{}\n<>a\n<sh>b\n" },
    { "{}", "```sh\na\n```\n```sh\nnever closed\n", "<sh>a\n<sh>never closed\n" },
    { "{}", "```sh\n# the ``` marks\na='```'\n```", "<sh># the ``` marks\na='```'\n" },
    { "{}", "```sh\na\n```\nin ``` fences, as ```ls``` is:\n```sh\nb\n```", "<sh>a\n<sh>b\n" },
    { "{}", "```sh\na```\n```sh\nb```", "<sh>a<sh>b" },
    { "{}", "- ```py\n  a\n   b\n  ```\n\t```py\n\tc\n\t```", "<py>a\n b\n<py>c\n" },
    { "{}", "> ```sh\n> a\n>\n> >b\n> ```", "<sh>a\n\n>b\n" },
    { "{}", "\xEF\xBB\xBF~~~ sh\n```\n~~~\nabout ~~~sh\n", "<sh>```\n" },
    { "{}", "```sh\na\n``````sh\nb\n```", "<sh>a\n<sh>b\n" },
    { "{`delimiter`:{`start`:`<run>`,`end`:`</run>`}}", "```py\na\n```<run>sh\n```\n</run>",
      "<sh>```\n" },
    { "{`delimiter`:{`start`:`.*[`,`end`:`]`}}", "xx[py\na\n] .*[py\nb\n]", "<py>b\n" },
    { "{`delimiter`:{`start`:`~~~`}}", "~~~sh\na\n~~~\n```", "<sh>a\n~~~\n" },
};

TEST_ROWS(blocks_are_found_in_a_text, texts)
{
    AUTO_JSON struct json *blocks = NULL;
    AUTO_BUFFER struct buffer shown = { 0 };
    struct error err;
    ASSERT_OK(find(with_text(row->members, row->text), &blocks, &err));
    JSON_FOR_EACH(block, blocks)
        buffer_printf(&shown, "<%s>%s", json_get_string(block, "language"),
                      json_get_string(block, "code"));
    ck_assert_str_eq(buffer_text(&shown), row->blocks);
}

TEST(a_block_has_its_own_timeout_or_else_the_common_one)
{
    AUTO_JSON struct json *blocks = NULL;
    struct error err;
    ASSERT_OK(find(test_json("{`timeout_seconds`:2,`blocks`:[{`language`:`sh`,`code`:`a\\r\\n b`},"
                             "{`language`:`py`,`code`:``,`timeout_seconds`:`0.5`}]}"),
                   &blocks, &err));
    ck_assert_double_eq(json_double(json_at(blocks, "/0/timeout_seconds"), 0), 2);
    ck_assert_double_eq(json_double(json_at(blocks, "/1/timeout_seconds"), 0), 0.5);
    ck_assert_str_eq(json_string(json_at(blocks, "/0/code")), "a\n b");
}

static const struct {
    const char *name;
    enum language language;
} languages[] = {
    { "python", LANGUAGE_PYTHON }, { "PY", LANGUAGE_PYTHON },  { "python3 a", LANGUAGE_PYTHON },
    { "Bash", LANGUAGE_BASH },     { "sh\ta", LANGUAGE_BASH }, { "", LANGUAGE_OTHER },
    { "pytho", LANGUAGE_OTHER },   { "shell", LANGUAGE_BASH }, { "python2", LANGUAGE_OTHER },
};

TEST_ROWS(the_first_word_names_the_language, languages)
{
    AUTO_JSON struct json *block = json_new_object();
    json_put_string(block, "language", row->name);
    ck_assert_int_eq(code_language(block), row->language);
}

static const struct {
    const char *members, *text, *message;
} refusals[] = {
    { "{}", NULL, "exactly one of blocks and text" },
    { "{`blocks`:[]}", "", "exactly one of blocks and text" },
    { "{`blocks`:[]}", NULL, "has no block of python or bash" },
    { "{}", "print(1)", "has no block of python or bash" },
    { "{}", "```python print(1)```", "has no block of python or bash" },
    { "{}", "```python\nprint(1)\n", "has no block of python or bash" },
    { "{}", "```json\n{}\n```", "has no block of python or bash" },
    { "{`blocks`:[{`language`:`ruby`,`code`:``}]}", NULL, "unsupported language: \"ruby\"" },
    { "{`blocks`:[{`language`:`sh`}]}", NULL, "/code/blocks/0/code: is required" },
    { "{`delimiter`:{`start`:``}}", "", "/code/delimiter/start: must not be blank" },
    { "{`timeout_seconds`:0}", "", "/code/timeout_seconds: must be a number above 0" },
};

TEST_ROWS(code_that_cannot_run_is_refused, refusals)
{
    AUTO_JSON struct json *blocks = NULL;
    struct error err;
    ASSERT_FAILS(find(with_text(row->members, row->text), &blocks, &err), ERR_INVALID_REQUEST,
                 row->message);
}

TEST(a_text_has_only_so_many_blocks)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *blocks = NULL;
    struct error err;
    for (size_t i = 0; i < CODE_BLOCKS_MAX; i++)
        buffer_add_text(&text, "```sh\n```\n");
    ASSERT_OK(find(with_text("{}", buffer_text(&text)), &blocks, &err));
    ck_assert_uint_eq(json_count(blocks), CODE_BLOCKS_MAX);

    buffer_add_text(&text, "```sh\n```\n");
    ASSERT_FAILS(find(with_text("{}", buffer_text(&text)), &blocks, &err), ERR_INVALID_REQUEST,
                 "more than 32 blocks");
}
