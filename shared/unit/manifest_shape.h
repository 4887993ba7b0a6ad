/* The fields of a manifest, for manifest.c alone. */
#pragma once

#include "shared/format/shape.h"

/* Chosen by the document's `onboarding_mode`. */
struct shape manifest_shape(const struct json *document);
