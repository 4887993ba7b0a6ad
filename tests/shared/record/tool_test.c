#include "shared/record/tool.h"

#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "tests/support/test.h"

#define AUTO_REQUEST DONE(request_done)
#define TOOL_COUNT (TOOL_PATCH_FILE + 1)

static int adopt(struct json *call, struct request *request, struct error *err)
{
    struct json *document = json_new_object();
    json_add(document, "tool", call);
    return request_adopt(document, request, err);
}

static const struct {
    const char *call, *path;
    enum tool tool;
} calls[] = {
    { "{`name`:`list_files`}", ".", TOOL_LIST_FILES },
    { "{`name`:`list_files`,`arguments`:{`directory`:``}}", ".", TOOL_LIST_FILES },
    { "{`name`:`list_files`,`arguments`:{`directory`:`/workspace/`}}", ".", TOOL_LIST_FILES },
    { "{`name`:`shell`,`arguments`:{`command`:`ls`,`cwd`:`./a//b`}}", "a/b", TOOL_SHELL },
    { "{`name`:`run_python`,`arguments`:{`code`:``,`stdin`:null,`cwd`:null}}", ".",
      TOOL_RUN_PYTHON },
    { "{`name`:`read_file`,`arguments`:{`filename`:`/workspace/a`}}", "a", TOOL_READ_FILE },
    { "{`name`:`read_file`,`arguments`:`{\\`filename\\`: \\`a\\`}`}", "a", TOOL_READ_FILE },
};

TEST_ROWS(a_call_names_its_tool_and_its_path, calls)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(adopt(test_json(row->call), &request, &err));
    AUTO_FREE char *path = tool_path(request.body);
    ck_assert_int_eq(tool_of(request.body), row->tool);
    ck_assert_pstr_eq(path, row->path);
}

static const struct {
    const char *call, *message;
} refusals[] = {
    { "{}", "/tool/name: is required" },
    { "{`name`:`grep`}", "/tool/name: must be shell, run_python" },
    { "{`name`:`shell`,`arguments`:[]}", "/tool/arguments: must be an object" },
    { "{`name`:`shell`,`arguments`:`ls`}", "must be an object, or its JSON" },
    { "{`name`:`shell`,`arguments`:`[]`}", "/tool/arguments: must be an object" },
    { "{`name`:`shell`,`arguments`:{`command`:`ls`,`timeuot`:1}}", "did you mean \"timeout\"?" },
    { "{`name`:`shell`,`arguments`:{`command`:`ls`,`cwd`:`..`}}", "cwd leaves the workspace" },
    { "{`name`:`read_file`,`arguments`:{`filename`:`/etc/hosts`}}", "filename leaves the" },
    { "{`name`:`read_file`,`arguments`:{`filename`:`/workspace2/a`}}", "filename leaves the" },
    { "{`name`:`list_files`,`arguments`:{`directory`:`/workspace/..`}}", "directory leaves the" },
    { "{`name`:`write_file`,`arguments`:{`file_path`:`a`,`content`:``,`mode`:755}}",
      "/tool/arguments/mode: a mode must be" },
};

TEST_ROWS(a_bad_call_is_refused, refusals)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_FAILS(adopt(test_json(row->call), &request, &err), ERR_INVALID_REQUEST, row->message);
}

/* The rest hold schemas/tools.json against what a worker takes. */

static struct json *described(int tool)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *tools = NULL;
    AUTO_FREE char *pointer = string_format("/%d/function", tool);
    struct error err;
    ASSERT_OK(file_read(AT_FDCWD, "schemas/tools.json", MIB, &text, &err));
    ASSERT_OK(json_parse(buffer_slice(&text), &tools, &err));
    ck_assert_uint_eq(json_count(tools), TOOL_COUNT);
    return json_copy(json_at(tools, pointer));
}

static struct json *example_of(const struct json *property)
{
    const char *type = json_get_string(property, "type");
    return text_equal(type, "string")    ? json_new_string("600")
           : text_equal(type, "boolean") ? json_new_boolean(true)
           : text_equal(type, "number")  ? json_new_double(2.5)
                                         : json_new_integer(2);
}

/* A call with only what is required. */
static struct json *least_call(const struct json *tool)
{
    struct json *call = json_new_object();
    json_put_string(call, "name", json_get_string(tool, "name"));
    struct json *arguments = json_add(call, "arguments", json_new_object());
    const struct json *properties = json_at(tool, "/parameters/properties");
    JSON_FOR_EACH(key, json_at(tool, "/parameters/required"))
        json_add(arguments, json_string(key), example_of(json_get(properties, json_string(key))));
    return call;
}

/* Owns `value`, which stands for absence if it is NULL. */
static bool takes(const struct json *tool, const char *key, struct json *value, struct error *err)
{
    AUTO_REQUEST struct request request = { 0 };
    struct json *call = least_call(tool);
    if (value)
        json_put(json_get(call, "arguments"), key, value);
    else
        json_free(json_remove(json_get(call, "arguments"), key));
    return adopt(call, &request, err) == 0;
}

TEST_LOOP(the_schema_has_the_workers_keys, TOOL_COUNT, NULL)
{
    AUTO_JSON struct json *tool = described(_i);
    AUTO_STRINGS struct strings known = { 0 };
    struct error err;
    ck_assert(!takes(tool, "zzzzzzzzzzzz", json_new_null(), &err));
    const char *list = strstr(err.message, "the known ones are ");
    ck_assert_ptr_nonnull(list);
    strings_add_split(&known, text_after(list, "the known ones are "), ',');

    ck_assert_uint_eq(json_count(json_at(tool, "/parameters/properties")), known.count);
    JSON_FOR_EACH(property, json_at(tool, "/parameters/properties"))
        ck_assert_msg(takes(tool, json_key(property), example_of(property), &err), "%s",
                      err.message);
    JSON_FOR_EACH(key, json_at(tool, "/parameters/required"))
        ck_assert_msg(!takes(tool, json_string(key), NULL, &err), "%s", json_string(key));
}

TEST_LOOP(the_schema_has_the_workers_defaults, TOOL_COUNT, NULL)
{
    AUTO_JSON struct json *tool = described(_i);
    AUTO_JSON struct json *least = least_call(tool);
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(adopt(json_copy(least), &request, &err));
    ck_assert_int_eq(tool_of(request.body), _i);
    JSON_FOR_EACH(property, json_at(tool, "/parameters/properties")) {
        const struct json *filled =
            json_get(json_get(request.body, "arguments"), json_key(property));
        const struct json *stated = json_get(property, "default");
        if (json_get(json_get(least, "arguments"), json_key(property)))
            continue;
        ck_assert_int_eq(json_type(filled), json_type(stated));
        ck_assert_pstr_eq(json_string(filled), json_string(stated));
        ck_assert_double_eq(json_double(filled, 0), json_double(stated, 0));
        ck_assert_int_eq(json_is_true(filled), json_is_true(stated));
    }
}

static struct json *letters(int64_t count)
{
    AUTO_FREE char *text = memory_zeroed((size_t)count + 1, 1);
    memset(text, 'x', (size_t)count);
    return json_new_string(text);
}

/* A limit that the schema does not state must not exist: `far` is then taken. */
static const struct {
    const char *keyword;
    struct json *(*make)(int64_t);
    int64_t inside, outside, far; /* The first two are added to the limit. */
} bounds[] = {
    { "minimum", json_new_integer, 0, -1, 0 },
    { "exclusiveMinimum", json_new_integer, 1, 0, 0 },
    { "maximum", json_new_integer, 0, 1, 1000000000 },
    { "maxLength", letters, 0, 1, 100000 },
};

static bool could_have(const struct json *property, const char *keyword)
{
    const char *type = json_get_string(property, "type");
    if (text_equal(keyword, "maxLength"))
        return text_equal(type, "string") && !text_equal(json_key(property), "mode");
    return text_equal(type, "integer")
               ? !text_equal(keyword, "exclusiveMinimum")
               : text_equal(type, "number") && !text_equal(keyword, "minimum");
}

TEST_ROWS(the_schema_has_the_workers_limits, bounds)
{
    struct error err;
    for (int i = 0; i < TOOL_COUNT; i++) {
        AUTO_JSON struct json *tool = described(i);
        JSON_FOR_EACH(property, json_at(tool, "/parameters/properties")) {
            const char *key = json_key(property);
            int64_t limit = json_integer(json_get(property, row->keyword), -1);
            if (limit >= 0) {
                ck_assert_msg(takes(tool, key, row->make(limit + row->inside), &err), "%s", key);
                ck_assert_msg(!takes(tool, key, row->make(limit + row->outside), &err), "%s", key);
            } else if (could_have(property, row->keyword)) {
                ck_assert_msg(takes(tool, key, row->make(row->far), &err), "%s", err.message);
            }
        }
    }
}
