#include "worker/sandbox/docker/network.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "shared/base/file.h"
#include "worker/sandbox/isolation/child.h"

#define PROC_FILE_BYTES_MAX (64 * KIB)

static int prepare(struct network_maker *maker, struct error *err)
{
    if (maker->is_ready)
        return 0;
    if (filters_compile(&maker->filters, err) < 0 ||
        identity_take(maker->first_uid, false, &maker->identity, err) < 0 ||
        slirp_base_make(&maker->identity, &maker->base, err) < 0)
        return -1;
    maker->base.filter = &maker->filters.slot;
    maker->is_ready = true;
    return 0;
}

/* Gives the folder in /proc of the process that listens on the engine's socket. */
static int open_engine(const struct container *container, struct error *err)
{
    struct ucred peer = { 0 };
    getsockopt(container->tunnel.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    if (peer.pid == 0)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "the worker cannot see the engine's processes (a worker in a container "
                         "needs --pid=host)");
    AUTO_FREE char *path = string_format("/proc/%d", peer.pid);
    int fd = folder_open(AT_FDCWD, path);
    return fd < 0 ? error_unavailable(err, "open the engine's %s", path) : fd;
}

/* The engine numbers processes as its own /proc does. Behind a forwarded socket the number would be
 * a stranger's, so the process must be in a cgroup that is named after the container. */
static int open_container(const struct container *container, int engine_fd, struct error *err)
{
    AUTO_CALL struct call call = { .method = "GET" };
    if (api_call(container->api, &call, err, "/containers/%s/json", container->id.text) < 0)
        return -1;
    AUTO_FREE char *path =
        string_format("root/proc/%" PRId64, json_integer(json_at(call.answer, "/State/Pid"), 0));
    AUTO_CLOSE int fd = folder_open(engine_fd, path);
    if (fd < 0 && errno != ENOENT)
        return error_unavailable(err, "look at the engine's processes, which takes CAP_SYS_PTRACE");
    AUTO_BUFFER struct buffer cgroups = { 0 };
    if (fd < 0 || file_read(fd, "cgroup", PROC_FILE_BYTES_MAX, &cgroups, err) < 0 ||
        !strstr(buffer_text(&cgroups), container->id.text))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the container is not on this host");
    return fd_take(&fd);
}

static ino_t namespace_at(int dir_fd, const char *path)
{
    struct stat status;
    return fstatat(dir_fd, path, &status, AT_EMPTY_PATH) < 0 ? 0 : status.st_ino;
}

static int open_namespace(const struct container *container, int engine_fd, struct netns *ret_netns,
                          struct error *err)
{
    AUTO_CLOSE int container_fd = open_container(container, engine_fd, err);
    if (container_fd < 0)
        return -1;
    AUTO_CLOSE int fd = openat(container_fd, "ns/net", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_unavailable(err, "open its network namespace, which takes CAP_SYS_PTRACE");
    ino_t found = namespace_at(fd, "");
    if (found != container->hello.network_namespace || found == namespace_at(engine_fd, "ns/net") ||
        found == namespace_at(AT_FDCWD, "/proc/self/ns/net"))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "its runtime gives it no network namespace of this kernel");
    return netns_open(fd, ret_netns) < 0
               ? error_unavailable(err, "enter its network namespace, which takes CAP_SYS_ADMIN")
               : 0;
}

struct visit {
    int engine_fd;
    const struct netns *netns;
};

/* A worker in a container has other addresses than the engine's host. */
static int deny_engines_host(const void *context)
{
    const struct visit *visit = context;
    AUTO_CLOSE int fd = openat(visit->engine_fd, "ns/net", O_RDONLY | O_CLOEXEC);
    return fd < 0 || setns(fd, CLONE_NEWNET) < 0 ? -1 : network_deny_host(visit->netns);
}

static int connect_container(struct network_maker *maker, const struct container *container,
                             struct network *network, struct error *err)
{
    AUTO_CLOSE int engine_fd = open_engine(container, err);
    if (engine_fd < 0 || open_namespace(container, engine_fd, &network->netns, err) < 0 ||
        prepare(maker, err) < 0)
        return -1;
    if (container->is_reused && netns_clear(&network->netns, SLIRP_DEVICE) < 0)
        return error_unavailable(err, "remove the network of an earlier run");
    if (network_attach(&maker->base, maker->denied, network, err) < 0)
        return -1;
    return child_run_sharing_fds(deny_engines_host, &(struct visit){ engine_fd, &network->netns }) <
                   0
               ? error_unavailable(err, "keep it from the engine's host")
               : 0;
}

int container_network_open(struct network_maker *maker, const struct container *container,
                           const struct strings *also_denied, struct network *network,
                           struct error *err)
{
    if (connect_container(maker, container, network, err) == 0)
        return network_deny(&network->netns, also_denied, err);
    error_prefix(err, ERR_ISOLATION_UNAVAILABLE, "cannot give the container a filtered network");
    error_append(err, ". Mend that, or " CONFIG_NETWORK_REMEDY);
    return -1;
}
