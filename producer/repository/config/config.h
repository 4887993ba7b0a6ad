/* What the files of this folder share. Everything else includes repository.h. */
#pragma once

#include "producer/repository/config/repository.h"
#include "shared/crypto/digest.h"

struct repository_config {
    struct json *document;
    const struct json *script; /* In `document`. Its key is its name. */
    struct digest digest;      /* Of the bytes of the file. */
};

/* Step 4. */
int repository_check_schema(const struct json *document, struct problems *problems);

/* These take a `field`: a JSON Pointer from the script, such as "/network/access". */

/* The path there, normalised, or "." if there is none. */
char *repository_path(const struct repository_config *config, const char *field);
/* Adds a problem with the field, and returns -1. */
int repository_refuse(const struct repository_config *config, struct problems *problems,
                      const char *field, const char *code, const char *format, ...)
    PRINTF_LIKE(5, 6);

bool repository_wants_network(const struct repository_config *config);
