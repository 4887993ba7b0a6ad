#include "worker/monitor/endpoint.h"

#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

struct endpoint {
    struct loop *loop;
    struct MHD_Daemon *daemon;
    struct watch events;
    struct task serve;
    endpoint_handler *handler;
    void *context;
    struct list clients; /* The oldest first. */
};

struct client {
    struct link link;
    int fd;
};

/* The oldest connection makes room for a new one, so stuck clients cannot keep a probe out. */
static void on_connection(void *context, struct MHD_Connection *connection, void **ret_client,
                          enum MHD_ConnectionNotificationCode event)
{
    struct list *clients = &((struct endpoint *)context)->clients;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        link_remove(&((struct client *)*ret_client)->link);
        free(*ret_client);
        return;
    }
    if (clients->count == ENDPOINT_CONNECTIONS_MAX)
        shutdown(LIST_POP(clients, struct client, link)->fd, SHUT_RDWR);
    struct client *client = *ret_client = NEW(struct client);
    client->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    list_append(clients, &client->link);
}

static enum MHD_Result
answer(void *context, struct MHD_Connection *connection, const char *path, const char *method,
       const char *version, const char *upload,
       size_t *upload_size, /* NOLINT(*non-const-parameter): the library's type */
       void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct endpoint *endpoint = context;
    struct page page = { MHD_HTTP_OK, .content_type = "text/plain; charset=utf-8" };
    if (text_equal(method, "GET") || text_equal(method, "HEAD"))
        endpoint->handler(path, endpoint->context, &page);
    else
        page.status = MHD_HTTP_METHOD_NOT_ALLOWED;

    struct MHD_Response *response = memory_checked(
        MHD_create_response_from_buffer(page.body.size, page.body.data, MHD_RESPMEM_MUST_COPY));
    buffer_done(&page.body);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, page.content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, page.status, response);
    MHD_destroy_response(response);
    return result;
}

static void serve(struct task *task)
{
    struct endpoint *endpoint = CONTAINER_OF(task, struct endpoint, serve);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    MHD_run(endpoint->daemon);
    if (MHD_get_timeout(endpoint->daemon, &wait_ms) == MHD_YES)
        loop_post_after(endpoint->loop, task, (int64_t)wait_ms);
}

static void on_events(struct watch *watch)
{
    struct endpoint *endpoint = CONTAINER_OF(watch, struct endpoint, events);
    loop_post(endpoint->loop, &endpoint->serve);
}

static int resolve(const char *address, struct addrinfo **ret_found, struct error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || colon == address || !text_to_integer(colon + 1, &port) || port < 0 ||
        port > UINT16_MAX)
        return error_set(err, ERR_USAGE,
                         "--metrics-listen takes HOST:PORT, such as 127.0.0.1:9464, not \"%.100s\"",
                         address);
    size_t brackets = address[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host =
        memory_copy(address + brackets, (size_t)(colon - address) - 2 * brackets);
    const struct addrinfo wanted = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    int code = getaddrinfo(host, colon + 1, &wanted, ret_found);
    return code == 0
               ? 0
               : error_set(err, ERR_USAGE, "cannot find the host of --metrics-listen %.100s: %s",
                           address, gai_strerror(code));
}

static int listen_on(const char *address, struct error *err)
{
    struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return -1;
    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = fd >= 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
                   bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0;
    if (!listens) {
        error_record(err, ERR_USAGE, errno, "listen on --metrics-listen %.100s", address);
        error_append(err, "; choose a free port from 1024 on, at an address of this host");
    }
    freeaddrinfo(found);
    return listens ? fd_take(&fd) : -1;
}

static void announce(const char *address, int fd)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    log_info("metrics are at http://%.*s:%s/metrics", (int)(strrchr(address, ':') - address),
             address, port);
}

int endpoint_open(struct loop *loop, const char *address, endpoint_handler *handler, void *context,
                  struct endpoint **ret_endpoint, struct error *err)
{
    int fd = listen_on(address, err);
    if (fd < 0)
        return -1;
    announce(address, fd);
    AUTO_FREE struct endpoint *endpoint = NEW(struct endpoint);
    *endpoint =
        (struct endpoint){ loop, .serve.run = serve, .handler = handler, .context = context };
    endpoint->daemon = MHD_start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, answer, endpoint, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, endpoint, MHD_OPTION_CONNECTION_LIMIT,
        2U * ENDPOINT_CONNECTIONS_MAX, /* With those that are closing. */
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)ENDPOINT_PATIENCE_SECONDS, MHD_OPTION_END);
    if (!endpoint->daemon)
        return error_errno(err, ERR_SYSTEM, "start the server for --metrics-listen");
    endpoint->events =
        (struct watch){ on_events,
                        MHD_get_daemon_info(endpoint->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd };
    loop_watch(loop, &endpoint->events, EPOLLIN);
    *ret_endpoint = TAKE(endpoint);
    return 0;
}

void endpoint_free(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    task_cancel(&endpoint->serve);
    MHD_stop_daemon(endpoint->daemon);
    free(endpoint);
}
