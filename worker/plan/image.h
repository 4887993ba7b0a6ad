/* Ties a build, and the runs that start from it, to one image, whatever becomes of the image's
 * name. worker/sandbox/docker/pin.h is the backend's side. No I/O happens here. */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/plan/plan.h"

/* Zeroed, it names no image. */
struct image_pin {
    char id[sizeof "sha256:" + DIGEST_DIGITS]; /* The digest of its configuration and layers. */
    struct digest proof;                       /* Shows the backend that it gave this id itself. */
};

/* Turns a plan that has a container into a question: the backend pulls the image if it is missing,
 * tells which it is, and runs no step. */
void image_ask(struct plan *plan);
/* Reads the answer. Fails as a run in that container would have. */
int image_read_answer(const struct outcome *outcome, struct image_pin *ret_pin, struct error *err);

/* Makes the plan's container use that image. Does nothing if `pin` names none. */
void image_require(struct plan *plan, const struct image_pin *pin);
