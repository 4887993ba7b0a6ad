/* A container's image, and what it adds to a step. */
#pragma once

#include "worker/sandbox/docker/api.h"
#include "worker/sandbox/docker/worker_link.h"

/* Gives the engine's description of the image that the options name, which it pulls if it is
 * missing. Blocks. Fails with ERR_IMAGE_UNAVAILABLE if the engine answers but has none. */
int image_ensure(const struct api *api, const struct json *options, struct worker_link *worker,
                 struct json **ret_image, struct error *err);

/* The digest under which a registry has it, or NULL. */
const char *image_digest(const struct json *image, const char *name);

/* Puts the image's variables beneath a command's, and its entry point in place of
 * IMAGE_ENTRY_POINT. `workdir` may be NULL. Fails with ERR_COMMAND_NOT_FOUND. */
int image_complete_step(const struct json *image, const char *workdir, struct step_spec *step,
                        struct error *err);
