#include "shared/schema_registry/http.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "shared/base/peers.h"

DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

static size_t keep_body(const char *bytes, size_t one, size_t size, void *context)
{
    struct schema_answer *answer = context;
    (void)one;
    answer->is_too_long = answer->body.size + size > SCHEMA_ANSWER_BYTES_MAX;
    if (answer->is_too_long)
        return 0;
    buffer_add(&answer->body, bytes, size);
    return size;
}

static int is_interrupted(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    const struct schema_session *session = context;
    (void)a, (void)b, (void)c, (void)d;
    return session->is_interrupted && *session->is_interrupted;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    (void)context, (void)purpose;
    peers_note(&to->addr);
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

static void use_copy(CURL *curl, CURLoption option, int fd)
{
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", fd);
    if (fd >= 0)
        curl_easy_setopt(curl, option, path);
}

static CURL *connection_new(struct schema_session *session)
{
    const int *copies = session->registry->copies;
    CURL *curl = memory_checked(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "runfleet");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)SCHEMA_REGISTRY_PATIENCE_MS);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_interrupted);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, session);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    use_copy(curl, CURLOPT_CAINFO, copies[SCHEMA_REGISTRY_CA_FILE]);
    use_copy(curl, CURLOPT_SSLCERT, copies[SCHEMA_REGISTRY_CERT_FILE]);
    use_copy(curl, CURLOPT_SSLKEY, copies[SCHEMA_REGISTRY_KEY_FILE]);
    if (copies[SCHEMA_REGISTRY_CA_FILE] >= 0) /* Or the system's CAs would be trusted too. */
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    return curl;
}

static struct curl_slist *make_headers(const struct schema_registry *registry)
{
    struct curl_slist *headers = memory_checked(curl_slist_append(
        NULL, "Accept: application/vnd.schemaregistry.v1+json, application/json"));
    if (!registry->authorization)
        return headers;
    AUTO_FREE char *login = string_format("Authorization: %s", registry->authorization);
    return memory_checked(curl_slist_append(headers, login));
}

int schema_session_get(struct schema_session *session, const char *path,
                       struct schema_answer *answer, struct error *err)
{
    if (!session->connection)
        session->connection = connection_new(session);
    CURL *curl = session->connection;
    AUTO_FREE char *url = string_format("%s%s", session->registry->url, path);
    AUTO(curl_slist_free_all) struct curl_slist *headers = make_headers(session->registry);
    char cause[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer->status);
    if (code == CURLE_OK || answer->is_too_long)
        return 0;
    return error_set(err, ERR_UNREACHABLE, "the schema registry at %.200s does not answer: %s; %s",
                     session->registry->url, *cause ? cause : curl_easy_strerror(code),
                     code == CURLE_PEER_FAILED_VERIFICATION
                         ? "check the host and the ca_file in --schema-registry"
                         : "check that it runs, and --schema-registry");
}

void schema_session_done(struct schema_session *session)
{
    if (session->connection)
        curl_easy_cleanup(TAKE(session->connection));
}
