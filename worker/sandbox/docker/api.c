#include "worker/sandbox/docker/api.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

/* Docker 20.10 has the first, and the latest releases take nothing older than the second. */
#define VERSION_LEAST 41
#define VERSION_MOST 44
#define PATIENCE_SECONDS 120
#define GREETING_PATIENCE_MS (20 * MS_PER_SECOND)
#define ANSWER_BYTES_MAX (32 * MIB)
#define HEAD_BYTES_MAX (16 * KIB)
#define HTTP_FIRST_ERROR 400

DEFINE_AUTO(CURL *, curl_easy_cleanup)
DEFINE_AUTO(struct curl_slist *, curl_slist_free_all)

void call_done(struct call *call)
{
    json_free(TAKE(call->answer));
}

char *api_escape(const char *text)
{
    struct buffer escaped = { 0 };
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buffer_printf(&escaped, isalnum(*at) ? "%c" : "%%%02X", *at);
    return buffer_take_text(&escaped);
}

static char *versioned(const struct api *api, const char *path)
{
    return api->version ? string_format("/v1.%d%s", api->version, path) : string_copy(path);
}

static CURL *handle_new(const struct api *api, const char *path)
{
    const char *socket_path = text_after(api->url, "unix://");
    const char *host = socket_path ? "engine" : strstr(api->url, "://") + strlen("://");
    AUTO_FREE char *url = string_format("http://%.*s%s", (int)strcspn(host, "/"), host, path);
    CURL *curl = memory_checked(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_path);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)GREETING_PATIENCE_MS);
    return curl;
}

static int perform(const struct api *api, CURL *curl, struct error *err)
{
    CURLcode code = curl_easy_perform(curl);
    long cause = 0;
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, ERR_CANCELLED, "the run was stopped before it began");
    if (code != CURLE_OK)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "the container engine at %.200s does not answer: %s", api->url,
                         cause ? strerror((int)cause) : curl_easy_strerror(code));
    return 0;
}

/* A long pull reports its progress without end, and only the last line counts. */
static size_t keep_answer(const char *bytes, size_t one, size_t size, void *context)
{
    struct buffer *text = context;
    (void)one;
    const char *line_end = text->size > MIB ? memrchr(text->data, '\n', text->size - 2) : NULL;
    if (line_end)
        buffer_drop_front(text, (size_t)(line_end - text->data) + 1);
    buffer_add(text, bytes, size);
    return text->size > ANSWER_BYTES_MAX ? 0 : size;
}

static int ask_if_unwanted(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    const struct call *call = context;
    (void)a, (void)b, (void)c, (void)d;
    return call->is_wanted && !call->is_wanted(call->context);
}

static int read_answer(struct slice whole, struct call *call, struct error *err)
{
    struct slice text = text_trim(whole);
    const char *line_end = text.size > 0 ? memrchr(text.data, '\n', text.size) : NULL;
    if (json_parse(text, &call->answer, err) < 0 && line_end)
        json_parse(slice_from(text, (size_t)(line_end - text.data)), &call->answer, err);
    if (call->status < HTTP_FIRST_ERROR)
        return 0;
    const char *message = json_get_string(call->answer, "message");
    struct slice cause = utf8_prefix(message ? slice_of(message) : text, 450);
    return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the engine answers %ld: %.*s", call->status,
                     (int)cause.size, cause.data);
}

int api_call(const struct api *api, struct call *call, struct error *err, const char *path, ...)
{
    va_list arguments;
    va_start(arguments, path);
    AUTO_FREE char *bare = string_vformat(path, arguments);
    va_end(arguments);
    AUTO_FREE char *whole = versioned(api, bare);
    AUTO_FREE char *json = call->body ? json_print(call->body, JSON_COMPACT) : string_copy("");
    struct slice body = call->archive.data ? call->archive : slice_of(json);
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO(curl_slist_free_all)
    struct curl_slist *headers = memory_checked(
        curl_slist_append(NULL, call->archive.data ? "Content-Type: application/x-tar"
                                                   : "Content-Type: application/json"));
    headers = memory_checked(curl_slist_append(headers, "Expect:"));

    AUTO(curl_easy_cleanup) CURL *curl = handle_new(api, whole);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->method[0] == 'P') {
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    curl_easy_setopt(
        curl, CURLOPT_TIMEOUT_MS,
        (long)(call->patience_ms ? call->patience_ms : PATIENCE_SECONDS * MS_PER_SECOND));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, ask_if_unwanted);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    call_done(call);
    call->status = 0;
    if (perform(api, curl, err) < 0)
        return -1;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
    return read_answer(buffer_slice(&text), call, err);
}

/* A byte at a time, as what follows the head is the container's. */
static int read_head(int fd, struct buffer *head)
{
    while (!strstr(buffer_text(head), "\r\n\r\n")) {
        errno = EPROTO;
        if (head->size > HEAD_BYTES_MAX || fd_read_some(fd, 1, head) <= 0)
            return -1;
    }
    return 0;
}

int api_attach(const struct api *api, const char *path, const char *body, int *ret_fd,
               struct error *err)
{
    AUTO(curl_easy_cleanup) CURL *curl = handle_new(api, "/");
    curl_socket_t theirs = -1;
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    if (perform(api, curl, err) < 0)
        return -1;
    curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &theirs);
    AUTO_CLOSE int fd = fcntl(theirs, F_DUPFD_CLOEXEC, 0);
    curl_easy_cleanup(TAKE(curl)); /* It reads from a socket as it closes it. */

    AUTO_FREE char *whole = versioned(api, path);
    AUTO_FREE char *request =
        string_format("POST %s HTTP/1.1\r\nHost: engine\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
                      "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                      whole, strlen(body), body);
    const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
    AUTO_BUFFER struct buffer head = { 0 };
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        fd_write_all(fd, slice_of(request)) < 0 || read_head(fd, &head) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_unavailable(err, "attach to the container");
    const char *status = strchrnul(buffer_text(&head), ' ');
    if (!text_after(status, " 101") && !text_after(status, " 200"))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "cannot attach to the container: the engine answers%.*s",
                         (int)strcspn(status, "\r"), status);
    *ret_fd = fd_take(&fd);
    return 0;
}

static int read_version(struct api *api, const struct json *answer, struct error *err)
{
    const char *version = json_get_string(answer, "ApiVersion");
    int64_t minor;
    if (!version || !text_after(version, "1.") || !text_to_integer(version + 2, &minor) ||
        minor < VERSION_LEAST)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "%.200s does not speak the Engine API 1.%d or later, as Docker 20.10 and "
                         "Podman 4.3 do",
                         api->url, VERSION_LEAST);
    api->version = minor < VERSION_MOST ? (int)minor : VERSION_MOST;
    JSON_FOR_EACH(component, json_get(answer, "Components"))
        api->is_podman |= text_equal(json_get_string(component, "Name"), "Podman Engine");
    return 0;
}

int api_open(struct api *api, const char *url, struct error *err)
{
    *api = (struct api){ .url = string_copy(url) };
    if (!text_after(url, "unix:///") && !text_after(url, "tcp://") && !text_after(url, "http://"))
        return error_set(err, ERR_USAGE,
                         "an engine's URL must be unix:///PATH or tcp://HOST:PORT, not \"%.200s\"",
                         url);
    AUTO_CALL struct call call = { "GET", .patience_ms = GREETING_PATIENCE_MS };
    if (api_call(api, &call, err, "/version") < 0 || read_version(api, call.answer, err) < 0 ||
        api_call(api, &call, err, "/info") < 0)
        return -1;
    api->usual_runtime = string_copy(json_get_string(call.answer, "DefaultRuntime"));
    api->host_bytes = json_integer(json_get(call.answer, "MemTotal"), 0);
    api->limits_memory = json_is_true(json_get(call.answer, "MemoryLimit"));
    api->limits_swap = json_is_true(json_get(call.answer, "SwapLimit"));
    api->limits_processes = json_is_true(json_get(call.answer, "PidsLimit"));
    /* Podman looks for the CPU controller only where cgroup v1 has it. */
    api->limits_cpu = json_is_true(json_get(call.answer, "CpuCfsQuota")) ||
                      (api->is_podman && api->limits_memory &&
                       text_equal(json_get_string(call.answer, "CgroupVersion"), "2"));
    return 0;
}

void api_done(struct api *api)
{
    free(TAKE(api->url));
    free(TAKE(api->usual_runtime));
}
