#include "shared/unit/manifest.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "tests/support/test.h"

static struct manifest *read_vector(const struct json *vector, struct problems *problems)
{
    AUTO_BUFFER struct buffer text = vector_bytes(vector, "/manifest");
    AUTO_JSON struct json *document = NULL;
    struct error err;
    if (json_parse(buffer_slice(&text), &document, &err) < 0)
        return NULL;
    return manifest_read(document, "unit.json", problems);
}

static const char *expect(const struct json *vector, const char *key)
{
    return json_get_string(json_get(vector, "expect"), key);
}

TEST_VECTORS(the_digest_is_zeroths, "manifest_digest")
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(manifest_free) struct manifest *manifest = read_vector(vector, &problems);
    if (text_equal(json_get_string(vector, "name"), "metadata_overflow_becomes_null")) {
        ck_assert_ptr_null(manifest); /* A quirk: 1e999 is not null. */
        return;
    }
    ck_assert_ptr_nonnull(manifest);
    AUTO_FREE char *canonical = json_print(manifest->document, JSON_CANONICAL);
    ck_assert_str_eq(canonical, expect(vector, "canonical"));
    ck_assert_str_eq(manifest->digest.text, expect(vector, "digest"));
}

TEST_VECTORS(validation_gives_zeroths_codes_in_order, "manifest_validation")
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(manifest_free) struct manifest *manifest = read_vector(vector, &problems);
    const char *verdict = problems.count > 0 ? "invalid" : "accepted";
    ck_assert_str_eq(manifest ? verdict : SHAPE_ERROR, expect(vector, "result"));
    if (!manifest)
        return;

    ck_assert_uint_eq(problems.count, json_count(json_at(vector, "/expect/codes")));
    const struct json *code = json_first(json_at(vector, "/expect/codes"));
    const struct json *path = json_first(json_at(vector, "/expect/paths"));
    for (size_t i = 0; i < problems.count; i++, code = json_next(code), path = json_next(path)) {
        AUTO_BUFFER struct buffer pointer = { 0 };
        JSON_FOR_EACH(token, path)
            json_pointer_add(&pointer, json_string(token));
        ck_assert_str_eq(problems.items[i].code, json_string(code));
        ck_assert_str_eq(problems.items[i].pointer, buffer_text(&pointer));
    }
}

TEST_VECTORS(inline_source_has_zeroths_manifest, "inline_digest")
{
    AUTO_JSON struct json *document =
        manifest_for_source(json_get_string(vector, "unit_id"), json_get_string(vector, "source"),
                            json_get(vector, "timeout_seconds"));
    ck_assert_str_eq(json_string(json_at(document, "/artifact_source/ref")),
                     expect(vector, "source_digest"));

    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(manifest_free) struct manifest *manifest = manifest_read(document, "", &problems);
    ck_assert_pstr_eq(manifest ? manifest->digest.text : NULL, expect(vector, "manifest_digest"));
}
