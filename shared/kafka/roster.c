/* librdkafka has a call that replaces a SASL password, but it loads TLS files only once, into an
 * SSL_CTX that it does not show. OpenSSL tells whoever has an "ex data" index of each new SSL_CTX.
 * So a handle's context gets a callback, which moves each new connection to the context of a handle
 * that was made with the newest files. */
#include "shared/kafka/roster.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock; /* Guards the rest. */
    struct list entries;
    int64_t edition;
    char *user, *password;
} sasl = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* This has a lock of its own, as librdkafka's threads take it, and `sasl.lock` is held in calls
 * that wait for those threads' locks. */
static struct {
    pthread_mutex_t lock; /* Guards the next two. */
    int64_t edition;
    SSL_CTX *context;
    int edition_index; /* Of the ex data in which a handle's context has its edition. */
} tls = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local struct roster_entry *being_made;

static void on_tls_event(const SSL *connection, int event, int value)
{
    (void)value;
    if (!(event & SSL_CB_HANDSHAKE_START) || !SSL_in_before(connection))
        return;
    const int64_t *edition = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), tls.edition_index);
    pthread_mutex_lock(&tls.lock);
    if (tls.context && *edition < tls.edition)
        SSL_set_SSL_CTX((SSL *)connection, tls.context);
    pthread_mutex_unlock(&tls.lock);
}

static void on_new_context(void *context, void *value, CRYPTO_EX_DATA *data, int index, long number,
                           void *pointer)
{
    (void)value, (void)number, (void)pointer;
    if (!being_made)
        return;
    being_made->tls = context;
    if (!CRYPTO_set_ex_data(data, index, memory_copy(&being_made->edition, sizeof(int64_t))))
        memory_checked(NULL);
    SSL_CTX_set_info_callback(context, on_tls_event);
}

static void on_freed_context(void *context, void *edition, CRYPTO_EX_DATA *data, int index,
                             long number, void *pointer)
{
    (void)context, (void)data, (void)index, (void)number, (void)pointer;
    free(edition);
}

static void watch_contexts(void)
{
    tls.edition_index = SSL_CTX_get_ex_new_index(0, NULL, on_new_context, NULL, on_freed_context);
}

static bool needs_newer_login(const struct roster_entry *entry)
{
    return entry->edition < sasl.edition && sasl.user && sasl.password;
}

static void update_login(const struct roster_entry *entry)
{
    if (needs_newer_login(entry))
        rd_kafka_error_destroy(
            rd_kafka_sasl_set_credentials(entry->handle, sasl.user, sasl.password));
}

rd_kafka_t *roster_new_handle(struct roster_entry *entry, rd_kafka_type_t type,
                              rd_kafka_conf_t *conf, char *cause, size_t cause_size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_contexts);

    pthread_mutex_lock(&sasl.lock);
    if (needs_newer_login(entry)) {
        rd_kafka_conf_set(conf, "sasl.username", sasl.user, NULL, 0);
        rd_kafka_conf_set(conf, "sasl.password", sasl.password, NULL, 0);
    }
    pthread_mutex_unlock(&sasl.lock);

    being_made = entry;
    entry->handle = rd_kafka_new(type, conf, cause, cause_size);
    being_made = NULL;
    if (!entry->handle)
        return NULL;

    pthread_mutex_lock(&sasl.lock);
    list_append(&sasl.entries, &entry->link);
    update_login(entry); /* A rotation may have come meanwhile. */
    pthread_mutex_unlock(&sasl.lock);
    return entry->handle;
}

void roster_remove(struct roster_entry *entry)
{
    pthread_mutex_lock(&sasl.lock);
    link_remove(&entry->link);
    pthread_mutex_unlock(&sasl.lock);
}

void roster_rotate(const struct roster_entry *newest, const char *user, const char *password)
{
    if (newest->tls)
        SSL_CTX_up_ref(newest->tls);
    pthread_mutex_lock(&tls.lock);
    SSL_CTX_free(tls.context);
    tls.context = newest->tls;
    tls.edition = newest->edition;
    pthread_mutex_unlock(&tls.lock);

    pthread_mutex_lock(&sasl.lock);
    free(sasl.user);
    free(sasl.password);
    sasl.user = string_copy(user);
    sasl.password = string_copy(password);
    sasl.edition = newest->edition;
    LIST_FOR_EACH(entry, &sasl.entries, const struct roster_entry, link)
        update_login(entry);
    pthread_mutex_unlock(&sasl.lock);
}
