#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "tests/support/test.h"

void assert_contains(const char *text, const char *part)
{
    ck_assert_msg(text && strstr(text, part), "\"%.900s\" lacks \"%s\"", text ? text : "", part);
}

struct json *test_json(const char *text)
{
    AUTO_FREE char *quoted = string_copy(text);
    for (char *quote = quoted; (quote = strchr(quote, '`'));)
        *quote = '"';
    struct json *value = NULL;
    struct error err;
    ASSERT_OK(json_parse_record(slice_of(quoted), &value, &err));
    return value;
}

void assert_json(const struct json *value, const char *expected)
{
    ck_assert_msg(value, "there is no value where %s was expected", expected);
    AUTO_JSON struct json *wanted = test_json(expected);
    AUTO_FREE char *wanted_text = json_print(wanted, JSON_COMPACT);
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    ck_assert_str_eq(text, wanted_text);
}

char *test_folder(void)
{
    char *path = path_join(getenv("TMPDIR"), "test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(path));
    return path;
}

void test_write(const char *folder, const char *path, const char *text)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int top = folder_open(AT_FDCWD, folder);
    AUTO_CLOSE int fd = folder_open_beneath(top, parent, true);
    struct error err;
    ASSERT_OK(file_create(fd, path_last(path), 0644, slice_of(text), &err));
}

size_t test_random(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % limit;
}

static struct strings vector_lines(const char *file)
{
    AUTO_FREE char *path = string_format("tests/vectors/%s.jsonl", file);
    AUTO_BUFFER struct buffer text = { 0 };
    struct strings lines = { 0 };
    struct error err;
    if (file_read(AT_FDCWD, path, MIB, &text, &err) == 0)
        strings_add_split(&lines, buffer_text(&text), '\n');
    return lines;
}

size_t vector_count(const char *file)
{
    AUTO_STRINGS struct strings lines = vector_lines(file);
    return lines.count;
}

struct json *vector_load(const char *file, size_t index)
{
    AUTO_STRINGS struct strings lines = vector_lines(file);
    ck_assert_uint_lt(index, lines.count);
    struct json *vector = NULL;
    struct error err;
    ASSERT_OK(json_parse(slice_of(lines.items[index]), &vector, &err));
    return vector;
}

struct buffer vector_bytes(const struct json *vector, const char *pointer)
{
    struct buffer bytes = { 0 };
    const char *text = json_string(json_at(vector, pointer));
    json_add_bytes_to(&bytes, text ? text : "");
    return bytes;
}
