#include "worker/sandbox/docker/pin.h"

#include <stdio.h>

#include "tests/support/test.h"

static const struct {
    const char *secret, *url, *name, *id;
} changes[] = {
    { "other", "unix:///none", "app:1", "sha256:1" },
    { "secret", "unix:///other", "app:1", "sha256:1" },
    { "secret", "unix:///none", "other:1", "sha256:1" },
    { "secret", "unix:///none", "app:1", "sha256:2" },
    { "secret", "unix:///none", "app:1", NULL },
};

TEST_ROWS(a_proof_holds_for_no_other_helper_engine_name_or_image, changes)
{
    struct token secret = { "secret" };
    AUTO_FREE char *url = string_copy("unix:///none");
    AUTO_JSON struct json *image = test_json("{`Id`: `sha256:1`}");
    struct sandbox_end end = { 0 };
    pin_give(&(struct pin_subject){ &secret, &(struct api){ .url = url }, "app:1" }, image, &end);
    AUTO_JSON struct json *pin = test_json(end.container);
    ck_assert_str_eq(json_get_string(pin, "id"), "sha256:1");

    snprintf(secret.text, sizeof secret.text, "%s", row->secret);
    AUTO_FREE char *other_url = string_copy(row->url);
    const struct pin_subject subject = { &secret, &(struct api){ .url = other_url }, row->name };
    json_put_string(pin, "id", row->id);
    AUTO_JSON struct json *found = NULL;
    struct error err;
    ASSERT_FAILS(pin_find_image(&subject, pin, &found, &err), ERR_CONTAINER_NOT_ALLOWED,
                 "has never led to");
}
