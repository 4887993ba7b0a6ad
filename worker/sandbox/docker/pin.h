/* Lets the worker learn which image a name leads to, and ask for that very image later, when the
 * name may have moved. worker/plan/image.h is the worker's side.
 *
 * Grants are about names, and an id could be that of any image in the engine. So the helper gives
 * each id with a proof, which only it can make, and takes an id only with that proof. */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/sandbox/docker/api.h"
#include "worker/sandbox/protocol.h"

/* The name of an image in an engine. All of it is borrowed. */
struct pin_subject {
    const struct token *secret; /* The helper's. */
    const struct api *api;
    const char *name;
};

/* Writes {"id", "proof"} into `end`. `image` is the engine's description. */
void pin_give(const struct pin_subject *subject, const struct json *image, struct sandbox_end *end);

/* Gives the engine's description of the image of such a pin. Blocks. Fails with
 * ERR_CONTAINER_NOT_ALLOWED for a false proof, and ERR_IMAGE_UNAVAILABLE if the image is gone. */
int pin_find_image(const struct pin_subject *subject, const struct json *pin,
                   struct json **ret_image, struct error *err);
