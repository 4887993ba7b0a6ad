#include "shared/policy/admission.h"

#include "tests/support/test.h"

TEST_VECTORS(admission_gives_zeroths_verdict, "admission")
{
    AUTO_JSON struct json *document = NULL;
    AUTO_PROBLEMS struct problems problems = { 0 };
    struct error err;
    ASSERT_OK(json_parse(slice_of(json_get_string(vector, "manifest")), &document, &err));
    AUTO(manifest_free) struct manifest *manifest = manifest_read(document, "", &problems);
    ck_assert_ptr_nonnull(manifest);

    AUTO_STRINGS struct strings runtimes = { 0 };
    AUTO_STRINGS struct strings commands = { 0 };
    json_to_strings(json_get(vector, "allowed_runtimes"), &runtimes);
    json_to_strings(json_get(vector, "allowed_commands"), &commands);
    struct policy policy = { .runtimes = runtimes, .commands = commands };
    const char *trusted = json_get_string(json_get(vector, "trusted_digests"), manifest->unit_id);
    bool admitted = admit_manifest(&policy, manifest, trusted, &err) == 0;

    const struct json *expect = json_get(vector, "expect");
    ck_assert_int_eq(admitted, json_is_true(json_get(expect, "admitted")));
    ck_assert_str_eq(admitted ? "trusted_digest" : error_name(err.code),
                     json_get_string(expect, "reason"));
    ck_assert_str_eq(manifest->digest.text, json_get_string(expect, "digest"));
}
