#include "worker/plan/native.h"

#include "shared/base/text.h"

/* It is followed by {"number", "path"}: the number's name, and the keys that lead to it. In place
 * of one of a batch's outputs, the two are the items of a list. */
#define NOT_FINITE "not finite: "
#define POINTER_SHOWN_BYTES 300

static int explain(const struct json *number, const struct json *path, struct error *err)
{
    AUTO_BUFFER struct buffer pointer = { 0 };
    JSON_FOR_EACH(key, path)
        if (json_string(key))
            json_pointer_add(&pointer, json_string(key));
    struct slice shown = utf8_prefix(slice_of(buffer_text(&pointer)), POINTER_SHOWN_BYTES);
    return error_set(err, ERR_OUTPUT_INVALID,
                     "the output has %.20s at \"%.*s\", which JSON cannot hold; return None or a "
                     "string in its place",
                     json_string(number), (int)shown.size, shown.data);
}

int native_check_output(const struct capture *file, const struct secrets *secrets,
                        struct error *err)
{
    struct slice text = buffer_slice(&file->bytes);
    AUTO_JSON struct json *report = NULL;
    if (!slice_starts_with(text, NOT_FINITE) ||
        json_parse_data(slice_from(text, sizeof NOT_FINITE - 1), &report, err) < 0 ||
        !json_get_string(report, "number"))
        return 0;

    /* First, as a secret could not be found once a pointer has escaped its slashes. */
    AUTO_JSON struct json *path = secrets_redact_json(secrets, json_get(report, "path"));
    AUTO_JSON struct json *number = secrets_redact_json(secrets, json_get(report, "number"));
    return explain(number, path, err);
}

int native_check_batch_output(const struct json *output, struct error *err)
{
    if (json_type(output) != JSON_ARRAY || !text_equal(json_string(json_first(output)), NOT_FINITE))
        return 0;
    const struct json *report = json_next(json_first(output));
    if (!json_get_string(report, "number"))
        return 0;
    return explain(json_get(report, "number"), json_get(report, "path"), err);
}
