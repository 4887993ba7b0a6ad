#include "worker/plan/image.h"

#include <stdio.h>
#include <stdlib.h>

#include "shared/base/text.h"

/* Owns `value`. */
static void tell_backend(struct plan *plan, const char *key, struct json *value)
{
    AUTO_JSON struct json *container = NULL;
    if (json_parse(slice_of(plan->sandbox.container), &container, &(struct error){ 0 }) < 0)
        abort(); /* container.c has printed it. */
    json_put(container, key, value);
    free(plan->sandbox.container);
    plan->sandbox.container = json_print(container, JSON_COMPACT);
}

void image_ask(struct plan *plan)
{
    tell_backend(plan, "asks_for_image", json_new_boolean(true));
}

int image_read_answer(const struct outcome *outcome, struct image_pin *ret_pin, struct error *err)
{
    if (outcome->end.error.code != ERR_NONE) {
        *err = outcome->end.error;
        return -1;
    }
    AUTO_JSON struct json *answer = NULL;
    json_parse(slice_of(outcome->end.container), &answer, err);
    const char *id = json_get_string(answer, "id");
    struct image_pin pin;
    if (!id || !text_is_hex(text_after(id, "sha256:"), DIGEST_DIGITS) ||
        !digest_parse(json_get_string(answer, "proof"), &pin.proof))
        return error_set(err, ERR_IMAGE_UNAVAILABLE,
                         "the container engine gives no SHA-256 digest for the image, and a build "
                         "needs one; use Docker or Podman");
    snprintf(pin.id, sizeof pin.id, "%s", id);
    *ret_pin = pin;
    return 0;
}

void image_require(struct plan *plan, const struct image_pin *pin)
{
    if (!*pin->id)
        return;
    struct json *document = json_new_object();
    json_put_string(document, "id", pin->id);
    json_put_string(document, "proof", pin->proof.text);
    tell_backend(plan, "pin", document);
}
