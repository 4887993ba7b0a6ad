#include "worker/plan/output.h"

#include <string.h>

#include "shared/base/text.h"

#define TAG "ZEROTH_OUTPUT_JSON="

static int parse(struct slice text, const char *what, int depth_max, struct json **ret_output,
                 struct error *err)
{
    if (text.size == 0)
        return error_set(err, ERR_OUTPUT_UNREADABLE, "%s is empty, but must be one JSON object",
                         what);
    if (json_parse_to_depth(text, depth_max, ret_output, err) < 0)
        return error_wrap(err, ERR_OUTPUT_UNREADABLE,
                          "%s must be one JSON object, with any log lines sent to stderr", what);
    return 0;
}

/* Only LF and CR end a line: U+2028 and its kin may stand inside a JSON string. */
static int parse_tagged(struct slice text, int depth_max, struct json **ret_output,
                        struct error *err)
{
    for (size_t end = text.size, start; end > 0; end = start > 0 ? start - 1 : 0) {
        start = end;
        while (start > 0 && text.data[start - 1] != '\n' && text.data[start - 1] != '\r')
            start--;
        struct slice line = text_trim((struct slice){ text.data + start, end - start });
        if (slice_starts_with(line, TAG))
            return parse(text_trim(slice_from(line, strlen(TAG))), "what follows the last " TAG,
                         depth_max, ret_output, err);
    }
    return error_set(err, ERR_OUTPUT_UNREADABLE, "no line of stdout starts with " TAG);
}

static int wrap(const char *key, struct json *value, struct json **ret_output)
{
    *ret_output = json_new_object();
    json_add(*ret_output, key, value);
    return 0;
}

int output_extract(enum output_mode mode, const struct capture *source, int64_t exit_code,
                   int depth_max, struct json **ret_output, struct error *err)
{
    struct slice text = buffer_slice(&source->bytes);
    if (source->truncated && mode != OUTPUT_EXIT_CODE_ONLY)
        return error_set(err, ERR_OUTPUT_TOO_LARGE,
                         "%s is longer than the limit of %zu bytes; make the unit return less",
                         mode == OUTPUT_FILE_JSON ? OUTPUT_FILE_NAME : "stdout", text.size);

    switch (mode) {
    case OUTPUT_JSON_STDOUT:
        return parse(text, "stdout", depth_max, ret_output, err);
    case OUTPUT_TAGGED_STDOUT_JSON:
        return parse_tagged(text, depth_max, ret_output, err);
    case OUTPUT_FILE_JSON:
        return parse(text, OUTPUT_FILE_NAME, depth_max, ret_output, err);
    case OUTPUT_TEXT_STDOUT:
        return wrap("text", json_new_bytes(text), ret_output);
    case OUTPUT_EXIT_CODE_ONLY:
        break;
    }
    return wrap("exit_code", json_new_integer(exit_code), ret_output);
}
