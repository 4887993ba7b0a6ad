/* The client's side of TLS, as a codec: it touches no socket, and so never blocks. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"

#define TLS_FILE_BYTES_MAX (4 * MIB)

/* Whom we trust, and who we are. Any thread may start sessions from it. */
struct tls_context;
struct tls;

/* Reads its PEM files now, and never again. Without `ca_file` it trusts the system's CAs. Without
 * `key_file`, the key is in `cert_file`; without both it has no certificate. */
int tls_context_load(const char *ca_file, const char *cert_file, const char *key_file,
                     struct tls_context **ret_context, struct error *err);
/* Whether both were loaded from the same bytes. Accepts NULL. */
bool tls_context_equal(const struct tls_context *one, const struct tls_context *other);
/* Sessions may outlive it. */
void tls_context_free(struct tls_context *context);

/* The server's certificate must hold `name`, which is a host's name or an address. It must
 * not be empty, which OpenSSL takes to mean any. */
struct tls *tls_new(const struct tls_context *context, const char *name);
void tls_free(struct tls *tls);

/* What went wrong. Both are static. */
struct tls_fault {
    const char *cause;
    const char *remedy; /* May be NULL. */
};

/* Adds to `wire` what the protocol has to send. Once the server has proved who it is, that includes
 * all of `plain`, which is then left empty. */
int tls_encrypt(struct tls *tls, struct buffer *plain, struct buffer *wire,
                struct tls_fault *ret_fault);
/* Adds to `plain` all that the bytes so far hold. There may be something to send afterwards. */
int tls_decrypt(struct tls *tls, struct slice wire, struct buffer *plain,
                struct tls_fault *ret_fault);
