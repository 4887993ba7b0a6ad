#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct slice){ (const char *)data, size });
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this input breaks the property %s\n", file, line, condition);
    abort();
}

bool fuzz_accepted(int status, const struct error *err, enum error_code code)
{
    REQUIRE(status >= 0 || (err->code == code && *err->message));
    return status >= 0;
}

struct slice fuzz_take_line(struct slice *rest)
{
    const char *end = memchr(rest->data, '\n', rest->size);
    struct slice line = { rest->data, end ? (size_t)(end - rest->data) : rest->size };
    *rest = slice_from(*rest, line.size + (end != NULL));
    return line;
}

bool fuzz_same_json(const struct json *a, const struct json *b, enum json_style style)
{
    AUTO_FREE char *a_text = json_print(a, style);
    AUTO_FREE char *b_text = json_print(b, style);
    return text_equal(a_text, b_text);
}

struct json *fuzz_reread(const struct json *value, enum json_style style)
{
    AUTO_FREE char *text = json_print(value, style);
    struct json *again = NULL;
    REQUIRE(json_parse_record(slice_of(text), &again, &(struct error){ 0 }) == 0);
    return again;
}

/* Written without shared/base/path.h, which the parsers under test rely on. */
bool fuzz_path_stays_inside(const char *path)
{
    AUTO_FREE char *framed = string_format("/%s/", path);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}
