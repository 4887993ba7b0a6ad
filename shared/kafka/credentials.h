/* The files that Kafka properties name. A worker makes its clients after it has given up root, and
 * some of them much later, so each file is read with the config, and not by the client. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

#define KAFKA_KEY_FILE_BYTES_MAX (4 * MIB)
#define KAFKA_KEY_FILES_MAX 5

/* Copies of keys and certificates, in memory. A zeroed one is empty. */
struct kafka_credentials {
    int fds[KAFKA_KEY_FILES_MAX];
    size_t count;
};

/* Rewrites `properties`, in which no name comes twice: a key's or a certificate's location becomes
 * that of its copy, and `sasl.password.file` and its like become the password. */
int kafka_credentials_load(struct kafka_credentials *credentials, struct strings *properties,
                           struct error *err);
void kafka_credentials_done(struct kafka_credentials *credentials);
