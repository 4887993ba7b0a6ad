#include "shared/record/tool.h"

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/entry.h"
#include "shared/record/files.h"
#include "shared/record/mount.h"

#define ARGUMENTS "/tool/arguments"
#define MAX_CHARS_MOST 100000
#define PATH(key, ...)                                                                             \
    {                                                                                              \
        key, SHAPE_STRING, .size_max = ENTRY_PATH_BYTES_MAX, __VA_ARGS__                           \
    }
#define FILE_PATH(key) PATH(key, .rules = SHAPE_REQUIRED | SHAPE_NAME)
#define FOLDER_PATH(key) PATH(key, .rules = SHAPE_NO_NUL, .fallback = "\".\"")
#define complain(problems, pointer, ...)                                                           \
    problems_add(problems, "", pointer, SHAPE_ERROR, __VA_ARGS__)

static const char *const names[] = {
    "shell", "run_python", "write_file", "read_file", "list_files", "patch_file", NULL,
};

const struct shape tool_members[] = {
    { "name", SHAPE_STRING, SHAPE_REQUIRED, .choices = names },
    { .key = "arguments" },
    { 0 },
};

/* The first of each is its path. */
static const struct shape arguments[][7] = {
    [TOOL_SHELL] = { FOLDER_PATH("cwd"),
                     { "command", SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NAME },
                     { "timeout", SHAPE_NUMBER, SHAPE_POSITIVE, .fallback = "5" },
                     { "stdin", .type = SHAPE_STRING }, },
    [TOOL_RUN_PYTHON] = { FOLDER_PATH("cwd"),
                          { "code", SHAPE_STRING, .rules = SHAPE_REQUIRED },
                          { "timeout", SHAPE_NUMBER, SHAPE_POSITIVE, .fallback = "5" },
                          { "stdin", .type = SHAPE_STRING }, },
    [TOOL_WRITE_FILE] = { FILE_PATH("file_path"),
                          { "content", SHAPE_STRING, .rules = SHAPE_REQUIRED },
                          { .key = "mode" }, },
    [TOOL_READ_FILE] = { FILE_PATH("filename"),
                         { "max_chars", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "32768" },
                         { "binary_as_hex", SHAPE_BOOLEAN, .fallback = "true" },
                         { "start_line", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
                         { "end_line", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
                         { "line_numbers", SHAPE_BOOLEAN, .fallback = "false" }, },
    [TOOL_LIST_FILES] = { FOLDER_PATH("directory") },
    [TOOL_PATCH_FILE] = { FILE_PATH("file_path"),
                          { "from_line", SHAPE_INTEGER, .rules = SHAPE_REQUIRED | SHAPE_POSITIVE },
                          { "to_line", SHAPE_INTEGER, .rules = SHAPE_REQUIRED },
                          { "content", SHAPE_STRING, .rules = SHAPE_REQUIRED },
                          { .key = "mode" }, },
};

enum tool tool_of(const struct json *call)
{
    return (enum tool)text_choice(json_get_string(call, "name"), names);
}

char *tool_path(const struct json *call)
{
    AUTO_FREE char *clean = path_normalise(
        json_get_string(json_get(call, "arguments"), arguments[tool_of(call)][0].key));
    const char *inner = clean && clean[0] == '/' ? path_within(clean, WORKSPACE_PATH) : clean;
    return inner ? string_copy(*inner ? inner : ".") : NULL;
}

/* A model that must name every argument gives null for those that it leaves out. */
static void remove_nulls(struct json *given, const struct shape *members)
{
    for (; members->key; members++)
        if (json_type(json_get(given, members->key)) == JSON_NULL)
            json_free(json_remove(given, members->key));
}

void tool_review(struct json *call, struct problems *problems)
{
    struct error err;
    struct json *given = json_get(call, "arguments");
    if (json_string(given) && json_parse(slice_of(json_string(given)), &given, &err) < 0) {
        complain(problems, ARGUMENTS, "must be an object, or its JSON: %s", err.message);
        return;
    }
    if (given != json_get(call, "arguments") || !given)
        given = json_put(call, "arguments", given ? given : json_new_object());

    const struct shape shape = { .type = SHAPE_OBJECT, .members = arguments[tool_of(call)] };
    remove_nulls(given, shape.members);
    if (!shape_apply(&shape, given, "", ARGUMENTS, problems))
        return;
    AUTO_FREE char *path = tool_path(call);
    int64_t mode;
    if (!path)
        complain(problems, ARGUMENTS,
                 "%s leaves the workspace; give a relative path without \"..\"",
                 shape.members[0].key);
    if (file_mode_read(json_get(given, "mode"), 0, &mode, &err) < 0)
        complain(problems, ARGUMENTS "/mode", "%s", err.message);
    if (json_double(json_get(given, "max_chars"), 0) > MAX_CHARS_MOST)
        complain(problems, ARGUMENTS "/max_chars", "may be at most %d; read a range of lines",
                 MAX_CHARS_MOST);
}
