#include "shared/record/code.h"

#include <string.h>
#include <strings.h>

#include "shared/base/text.h"
#include "shared/record/fences.h"

#define FENCE "\"```\""

#define invalid(err, ...) error_set(err, ERR_INVALID_REQUEST, __VA_ARGS__)

static const struct shape block_members[] = {
    { "language", SHAPE_STRING, SHAPE_REQUIRED, .size_max = 256 },
    { "code", SHAPE_STRING, .rules = SHAPE_REQUIRED },
    { "timeout_seconds", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { 0 },
};
static const struct shape block_shape = { .type = SHAPE_OBJECT, .members = block_members };
static const struct shape delimiter_members[] = {
    { "start", SHAPE_STRING, SHAPE_NAME, FENCE, .size_max = 64 },
    { "end", SHAPE_STRING, SHAPE_NAME, FENCE, .size_max = 64 },
    { 0 },
};

const struct shape code_members[] = {
    { "blocks", SHAPE_LIST, .size_max = CODE_BLOCKS_MAX, .items = &block_shape },
    { "text", .type = SHAPE_STRING },
    { "delimiter", SHAPE_OBJECT, .members = delimiter_members },
    { "timeout_seconds", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { "stop_on_failure", .type = SHAPE_BOOLEAN },
    { 0 },
};

enum language code_language(const struct json *block)
{
    static const struct {
        const char *name;
        enum language language;
    } names[] = {
        { "python", LANGUAGE_PYTHON }, { "py", LANGUAGE_PYTHON }, { "python3", LANGUAGE_PYTHON },
        { "shell", LANGUAGE_BASH },    { "bash", LANGUAGE_BASH }, { "sh", LANGUAGE_BASH },
    };
    if (json_get(block, "is_unclosed"))
        return LANGUAGE_OTHER;
    const char *given = json_get_string(block, "language");
    size_t size = strcspn(given, " \t"); /* Markdown lets a title follow. */
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (size == strlen(names[i].name) && strncasecmp(given, names[i].name, size) == 0)
            return names[i].language;
    return LANGUAGE_OTHER;
}

static struct json *code_of(const struct fenced *block)
{
    AUTO_BUFFER struct buffer code = fenced_code(block);
    return json_new_string(buffer_text(&code));
}

static int find_blocks(const struct json *code, struct json *blocks, struct error *err)
{
    const struct json *delimiter = json_get(code, "delimiter");
    struct fences fences = { json_get_string(code, "text"), json_get_string(delimiter, "start"),
                             .closer = json_get_string(delimiter, "end") };
    fences.text = utf8_skip_mark(slice_of(fences.text)).data;
    for (struct fenced found; fences_next(&fences, &found);) {
        if (json_count(blocks) == CODE_BLOCKS_MAX)
            return invalid(err, "the text has more than %d blocks; send fewer", CODE_BLOCKS_MAX);
        struct json *block = json_append(blocks, json_new_object());
        json_add(block, "language", json_new_bytes(utf8_prefix(found.title, 64)));
        json_add(block, "code", code_of(&found));
        if (!found.is_closed)
            json_put_boolean(block, "is_unclosed", true);
    }
    return 0;
}

int code_blocks(const struct json *code, struct json **ret_blocks, struct error *err)
{
    const struct json *listed = json_get(code, "blocks");
    if (!listed == !json_get(code, "text"))
        return invalid(err, "needs exactly one of blocks and text");
    AUTO_JSON struct json *blocks = json_new_array();
    if (!listed && find_blocks(code, blocks, err) < 0)
        return -1;
    JSON_FOR_EACH(given, listed) {
        if (code_language(given) == LANGUAGE_OTHER)
            return invalid(err, "unsupported language: \"%.60s\"; use python or bash",
                           json_get_string(given, "language"));
        const struct fenced whole = { .lines = slice_of(json_get_string(given, "code")) };
        json_put(json_append(blocks, json_copy(given)), "code", code_of(&whole));
    }

    bool can_run = false;
    JSON_FOR_EACH(block, blocks) {
        can_run |= code_language(block) != LANGUAGE_OTHER;
        if (!json_get(block, "timeout_seconds"))
            json_add(block, "timeout_seconds", json_copy(json_get(code, "timeout_seconds")));
    }
    if (!can_run)
        return invalid(err, "has no block of python or bash; in a text, one starts with ```python "
                            "or ```bash and a new line, and ends with ```");
    *ret_blocks = TAKE(blocks);
    return 0;
}
