#include "shared/redis/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define PIECE_BYTES (64 * KIB)

struct tls_context {
    SSL_CTX *ssl;
    struct digest files; /* Of all that were loaded. */
};

struct tls {
    SSL *ssl;
    BIO *incoming, *outgoing; /* They belong to `ssl`. */
};

DEFINE_AUTO(struct tls_context *, tls_context_free)

/* The first of OpenSSL's errors is the cause, and the others are its callers'. */
static const char *take_reason(void)
{
    unsigned long code = ERR_peek_error();
    ERR_clear_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code))
                                                : ERR_reason_error_string(code);
    return reason ? reason : "TLS failed";
}

static int use_key(SSL_CTX *ssl, const char *path)
{
    return SSL_CTX_use_PrivateKey_file(ssl, path, SSL_FILETYPE_PEM) == 1 &&
           SSL_CTX_check_private_key(ssl) == 1;
}

/* OpenSSL gets a copy, as in a reload another process has read the file; see struct file_proxy. */
static int load_file(struct tls_context *context, int (*use)(SSL_CTX *ssl, const char *path),
                     const char *what, const char *path, struct error *err)
{
    struct error cause;
    AUTO_BUFFER struct buffer bytes = { 0 };
    AUTO_CLOSE int fd = file_copy_to_memory(path, TLS_FILE_BYTES_MAX, &cause);
    if (fd < 0)
        return error_set(err, ERR_USAGE, "cannot load %s from %s: %s", what, path,
                         cause.number ? strerrordesc_np(cause.number) : cause.message);
    AUTO_FREE char *copy = string_format("/proc/self/fd/%d", fd);
    if (use(context->ssl, copy) != 1)
        return error_set(err, ERR_USAGE, "cannot load %s from %s: %s", what, path, take_reason());
    buffer_printf(&bytes, "%s %s", context->files.text, what);
    fd_read_from_start(fd, TLS_FILE_BYTES_MAX, &bytes);
    context->files = digest_of(buffer_slice(&bytes));
    return 0;
}

static int load_identity(struct tls_context *context, const char *cert_file, const char *key_file,
                         struct error *err)
{
    if (load_file(context, SSL_CTX_use_certificate_chain_file, "a PEM certificate", cert_file,
                  err) < 0)
        return -1;
    return load_file(context, use_key, "the certificate's key, as PEM without a passphrase,",
                     key_file, err);
}

int tls_context_load(const char *ca_file, const char *cert_file, const char *key_file,
                     struct tls_context **ret_context, struct error *err)
{
    AUTO(tls_context_free) struct tls_context *context = NEW(struct tls_context);
    SSL_CTX *ssl = context->ssl = memory_checked(SSL_CTX_new(TLS_client_method()));
    if (SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(ssl, ""); /* Or it would ask the terminal. */
    ERR_clear_error();
    if (!ca_file && SSL_CTX_set_default_verify_paths(ssl) != 1)
        return error_set(err, ERR_USAGE, "cannot load PEM certificates from the system: %s",
                         take_reason());
    if ((ca_file &&
         load_file(context, SSL_CTX_load_verify_file, "PEM certificates", ca_file, err) < 0) ||
        (cert_file && load_identity(context, cert_file, key_file ? key_file : cert_file, err) < 0))
        return -1;
    *ret_context = TAKE(context);
    return 0;
}

bool tls_context_equal(const struct tls_context *one, const struct tls_context *other)
{
    return one && other ? text_equal(one->files.text, other->files.text) : one == other;
}

void tls_context_free(struct tls_context *context)
{
    if (context)
        SSL_CTX_free(context->ssl);
    free(context);
}

struct tls *tls_new(const struct tls_context *context, const char *name)
{
    struct tls *tls = NEW(struct tls);
    tls->ssl = memory_checked(SSL_new(context->ssl));
    tls->incoming = memory_checked(BIO_new(BIO_s_mem()));
    tls->outgoing = memory_checked(BIO_new(BIO_s_mem()));
    SSL_set_bio(tls->ssl, tls->incoming, tls->outgoing);
    SSL_set_connect_state(tls->ssl);

    X509_VERIFY_PARAM *demands = SSL_get0_param(tls->ssl);
    X509_VERIFY_PARAM_set_hostflags(demands, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(demands, name) == 1)
        return tls;
    if (X509_VERIFY_PARAM_set1_host(demands, name, 0) != 1)
        memory_checked(NULL);
    SSL_set_tlsext_host_name(tls->ssl, name);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    free(tls);
}

static struct tls_fault find_fault(const struct tls *tls)
{
    long verdict = SSL_get_verify_result(tls->ssl);
    const char *reason = take_reason();
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return (struct tls_fault){ "its certificate is for another host",
                                   "Use a name that it holds, as the host or as server_name" };
    if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
        return (
            struct tls_fault){ X509_verify_cert_error_string(verdict),
                               "Check this host's clock, the server's certificate and ca_file" };
    if (verdict != X509_V_OK)
        return (struct tls_fault){ X509_verify_cert_error_string(verdict),
                                   "Give the CA of the server's certificate as ca_file" };
    if (strstr(reason, "alert") && (strstr(reason, "certificate") || strstr(reason, "unknown ca")))
        return (struct tls_fault){ reason,
                                   "Give a certificate that it trusts as cert_file and key_file" };
    return (struct tls_fault){ reason, NULL };
}

/* Passes on the outcome of a call to OpenSSL: 1 is done, 0 waits for the server, -1 has failed. */
static int judge(const struct tls *tls, int outcome, struct tls_fault *ret_fault)
{
    int cause = SSL_get_error(tls->ssl, outcome);
    if (cause == SSL_ERROR_NONE || cause == SSL_ERROR_WANT_READ)
        return cause == SSL_ERROR_NONE;
    *ret_fault = cause == SSL_ERROR_ZERO_RETURN
                     ? (struct tls_fault){ "it closed the connection", NULL }
                     : find_fault(tls);
    return -1;
}

static void take_outgoing(struct tls *tls, struct buffer *wire)
{
    size_t size = BIO_ctrl_pending(tls->outgoing);
    if (size > 0 && BIO_read_ex(tls->outgoing, buffer_reserve(wire, size), size, &size) == 1)
        buffer_commit(wire, size);
}

int tls_encrypt(struct tls *tls, struct buffer *plain, struct buffer *wire,
                struct tls_fault *ret_fault)
{
    ERR_clear_error();
    int status = judge(tls, SSL_do_handshake(tls->ssl), ret_fault);
    take_outgoing(tls, wire);
    size_t done = 0;
    while (status > 0 && done < plain->size) {
        size_t size = plain->size - done < PIECE_BYTES ? plain->size - done : PIECE_BYTES;
        status = judge(tls, SSL_write_ex(tls->ssl, plain->data + done, size, &size), ret_fault);
        done += status > 0 ? size : 0;
        take_outgoing(tls, wire);
    }
    if (done == plain->size)
        buffer_done(plain);
    else
        buffer_drop_front(plain, done);
    return status < 0 ? -1 : 0;
}

int tls_decrypt(struct tls *tls, struct slice wire, struct buffer *plain,
                struct tls_fault *ret_fault)
{
    ERR_clear_error();
    size_t size;
    if (BIO_write_ex(tls->incoming, wire.data, wire.size, &size) != 1)
        memory_checked(NULL);
    for (;;) {
        char *room = buffer_reserve(plain, SSL3_RT_MAX_PLAIN_LENGTH);
        int status =
            judge(tls, SSL_read_ex(tls->ssl, room, SSL3_RT_MAX_PLAIN_LENGTH, &size), ret_fault);
        /* The server's last words count, even if its farewell came with them. */
        if (status <= 0)
            return plain->size > 0 && SSL_get_shutdown(tls->ssl) ? 0 : status;
        buffer_commit(plain, size);
    }
}
