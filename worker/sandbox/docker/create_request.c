#include "worker/sandbox/docker/create_request.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"
#include "worker/sandbox/network/network.h"

#define CPU_PERIOD_US 100000
/* The cgroup counts gVisor's own threads, and it dies if it cannot start one. It was seen to need
 * about 70, and up to 10 for each process in it. */
#define GVISOR_TASKS 128
#define GVISOR_TASKS_EACH 16

static struct json *add_list(struct json *object, const char *key, const char *only)
{
    struct json *list = json_add(object, key, json_new_array());
    if (only)
        json_append(list, json_new_string(only));
    return list;
}

static struct json *add_mount(struct json *body, const char *type, const char *source,
                              const char *target, bool is_writable)
{
    struct json *mount = json_append(json_at(body, "/HostConfig/Mounts"), json_new_object());
    json_put_string(mount, "Type", type);
    json_put_string(mount, "Source", source);
    json_put_string(mount, "Target", target);
    json_put_boolean(mount, "ReadOnly", !is_writable);
    return mount;
}

/* Without NoCopy, an image could put files of its own into it. */
void create_request_add_volume(struct json *body, const char *name, const char *target,
                               bool is_writable)
{
    struct json *mount = add_mount(body, "volume", name, target, is_writable);
    json_put_boolean(json_add(mount, "VolumeOptions", json_new_object()), "NoCopy", true);
}

void create_request_add_file(struct json *body, const char *source, const char *target)
{
    add_mount(body, "bind", source, target, false);
}

static int check_size(const struct create_request *request, const char *option, int64_t bytes,
                      struct error *err)
{
    if (bytes <= request->spec->disk_bytes)
        return 0;
    return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                     "the container's %s is larger than the run's %" PRId64 " MB; raise disk_mb",
                     option, request->spec->disk_bytes / (int64_t)MIB);
}

static int add_tmpfs(const struct create_request *request, const struct layout_mount *mount,
                     struct json *all, struct error *err)
{
    AUTO_STRINGS struct strings words = { 0 };
    strings_add_split(&words, mount->source, ',');
    int64_t size = request->spec->disk_bytes, uid, gid;
    bool has_ids = container_user_ids(request->layout->user, &uid, &gid);
    const char *mode = has_ids || request->api->is_podman ? "755" : "1777";
    if (text_equal(mount->target, "/tmp"))
        mode = "1777";
    for (size_t i = 0; i < words.count; i++) {
        if (text_after(words.items[i], "size="))
            size = container_size(text_after(words.items[i], "size="));
        if (text_after(words.items[i], "mode="))
            mode = text_after(words.items[i], "mode=");
    }

    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "%s,%s,nosuid,nodev,size=%" PRId64 ",mode=%s",
                  strings_contain(&words, "ro") ? "ro" : "rw",
                  strings_contain(&words, "noexec") ? "noexec" : "exec", size, mode);
    if (request->api->is_podman) /* It takes neither ids nor a number of inodes. */
        buffer_add_text(&text, ",U,notmpcopyup");
    else
        buffer_printf(&text, ",nr_inodes=%" PRId64, size / BYTES_PER_INODE + INODES_LEAST);
    if (!request->api->is_podman && has_ids)
        buffer_printf(&text, ",uid=%" PRId64 ",gid=%" PRId64, uid, gid);
    json_add(all, mount->target, json_new_string(text.data));
    return check_size(request, "tmpfs", size, err);
}

static int add_layout_mount(const struct create_request *request, const struct layout_mount *mount,
                            struct json *body, struct error *err)
{
    static const char separators[] = ",:\"\n";
    struct json *tmpfs = json_at(body, "/HostConfig/Tmpfs");
    /* It turns each mount into the text of a flag, and reads that again. */
    if (request->api->is_podman &&
        (strpbrk(mount->target, separators) ||
         (mount->kind == LAYOUT_BIND && strpbrk(mount->source, separators))))
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "Podman cannot mount %.200s, as a path holds a comma, a colon, a quote or "
                         "a line end; rename it",
                         mount->target);
    switch (mount->kind) {
    case LAYOUT_TMPFS:
        return add_tmpfs(request, mount, tmpfs, err);
    case LAYOUT_BIND: { /* What is mounted within a source would stay writable. */
        struct json *bind =
            add_mount(body, "bind", mount->source, mount->target, mount->is_writable);
        json_put_boolean(json_add(bind, "BindOptions", json_new_object()), "NonRecursive", true);
        break;
    }
    case LAYOUT_VOLUME:
        create_request_add_volume(body, mount->source, mount->target, mount->is_writable);
        break;
    case LAYOUT_EMPTY_FILE:
        create_request_add_file(body, "/dev/null", mount->target);
        break;
    case LAYOUT_EMPTY_FOLDER:
        json_put_string(tmpfs, mount->target,
                        request->api->is_podman ? "ro,size=4096,notmpcopyup" : "ro,size=4096");
        break;
    }
    return 0;
}

static void add_ulimit(struct json *list, const char *name, int64_t soft, int64_t hard)
{
    JSON_FOR_EACH(earlier, list)
        if (text_equal(json_get_string(earlier, "Name"), name))
            return;
    struct json *limit = json_append(list, json_new_object());
    json_put_string(limit, "Name", name);
    json_put_integer(limit, "Soft", soft);
    json_put_integer(limit, "Hard", hard);
}

static void add_limits(const struct create_request *request, struct json *host)
{
    const struct sandbox_spec *spec = request->spec;
    const struct api *api = request->api;
    if (api->limits_memory)
        json_put_integer(host, "Memory", spec->memory_bytes);
    if (api->limits_memory && api->limits_swap)
        json_put_integer(host, "MemorySwap", spec->memory_bytes);
    if (api->limits_cpu) { /* NanoCpus is refused above the host's number of cores. */
        json_put_integer(host, "CpuPeriod", CPU_PERIOD_US);
        json_put_integer(host, "CpuQuota", spec->cpu_us_per_second / (1000000 / CPU_PERIOD_US));
    }
    int64_t tasks = spec->processes + GUEST_TASKS + (request->config->name != NULL) +
                    (spec->is_joinable ? JOINED_GUEST_TASKS : 0);
    if (container_config_uses_gvisor(request->config, api))
        tasks = GVISOR_TASKS + tasks * GVISOR_TASKS_EACH;
    if (api->limits_processes)
        json_put_integer(host, "PidsLimit", tasks);

    struct json *ulimits = add_list(host, "Ulimits", NULL);
    JSON_FOR_EACH(pair, json_get(request->config->options, "ulimits"))
        add_ulimit(ulimits, json_key(pair), json_integer(json_at(pair, "/0"), 0),
                   json_integer(json_at(pair, "/1"), 0));
    add_ulimit(ulimits, "nofile", OPEN_FILES_SOFT, OPEN_FILES_HARD);
    add_ulimit(ulimits, "core", 0, 0);
    /* Its own default is more than it may set without CAP_SYS_RESOURCE. */
    if (api->is_podman && request->host_processes > 0)
        add_ulimit(ulimits, "nproc", request->host_processes, request->host_processes);
}

/* All are dropped but those of `cap_add` that `cap_drop` does not name. */
static void add_capabilities(const struct json *options, struct json *host)
{
    AUTO_STRINGS struct strings added = { 0 };
    AUTO_STRINGS struct strings dropped = { 0 };
    json_to_strings(json_get(options, "cap_add"), &added);
    json_to_strings(json_get(options, "cap_drop"), &dropped);
    struct json *kept = add_list(host, "CapAdd", NULL);
    for (size_t i = 0; i < added.count; i++)
        if (!strings_contain(&dropped, added.items[i]))
            json_append(kept, json_new_string(added.items[i]));
    if (strings_contain(&added, "ALL") && !strings_contain(&dropped, "ALL"))
        json_add(host, "CapDrop", json_new_strings(&dropped));
    else
        add_list(host, "CapDrop", "ALL");
}

static void add_privileges(const struct json *options, struct json *host)
{
    bool is_privileged = json_is_true(json_get(options, "privileged"));
    json_put_boolean(host, "Privileged", is_privileged);
    json_put_boolean(host, "ReadonlyRootfs", !container_turns_off(options, "read_only"));
    add_list(host, "SecurityOpt", "no-new-privileges");
    if (!is_privileged)
        add_capabilities(options, host);
    if (json_get(options, "runtime"))
        json_add(host, "Runtime", json_copy(json_get(options, "runtime")));

    struct json *devices = add_list(host, "Devices", NULL);
    JSON_FOR_EACH(text, json_get(options, "devices")) {
        AUTO_STRINGS struct strings parts = { 0 };
        strings_add_split(&parts, json_string(text), ':');
        struct json *device = json_append(devices, json_new_object());
        json_put_string(device, "PathOnHost", parts.items[0]);
        json_put_string(device, "PathInContainer", parts.items[1]);
        json_put_string(device, "CgroupPermissions", parts.items[2]);
    }
}

static bool joins_engines_network(const struct create_request *request)
{
    return request->spec->has_network && json_get_string(request->config->options, "network");
}

/* Podman's own would start with all that the host's file holds. */
char *create_request_hosts_file(const struct create_request *request)
{
    if (!request->api->is_podman || joins_engines_network(request))
        return NULL;
    struct buffer text = { 0 };
    JSON_FOR_EACH(address, json_get(request->config->options, "extra_hosts"))
        buffer_printf(&text, "%s %s\n", json_string(address), json_key(address));
    buffer_add_text(&text, RUN_HOSTS_FILE);
    return buffer_take_text(&text);
}

/* A filtered network is added from outside; see network.h. Podman takes no name server for a
 * container with only a loopback, so container.c writes its resolv.conf. Docker would show the
 * host's even to a run that has no network. */
static void add_loopback(const struct create_request *request, struct json *body)
{
    struct json *host = json_get(body, "HostConfig");
    const struct json *servers = json_get(request->config->options, "dns");
    json_put_string(host, "NetworkMode", "none");
    json_put_string(body, "Hostname", RUN_HOST_NAME);
    json_append(json_get(host, "ExtraHosts"), json_new_string(RUN_HOST_NAME ":127.0.0.1"));
    if (request->api->is_podman)
        return;
    if (!request->spec->has_network) {
        add_list(host, "Dns", "127.0.0.1");
        add_list(host, "DnsSearch", ".");
    } else if (json_first(servers)) {
        json_add(host, "Dns", json_copy(servers));
    } else {
        add_list(host, "Dns", SLIRP_NAME_SERVER);
    }
}

static void add_network(const struct create_request *request, struct json *body)
{
    const struct json *options = request->config->options;
    struct json *host = json_get(body, "HostConfig");
    struct json *hosts = add_list(host, "ExtraHosts", NULL);
    JSON_FOR_EACH(address, json_get(options, "extra_hosts")) {
        AUTO_FREE char *pair = string_format("%s:%s", json_key(address), json_string(address));
        json_append(hosts, json_new_string(pair));
    }
    if (!joins_engines_network(request)) {
        add_loopback(request, body);
        return;
    }
    json_put_string(host, "NetworkMode", json_get_string(options, "network"));
    if (json_get(options, "dns"))
        json_add(host, "Dns", json_copy(json_get(options, "dns")));
    struct json *exposed = json_add(body, "ExposedPorts", json_new_object());
    struct json *bindings = json_add(host, "PortBindings", json_new_object());
    JSON_FOR_EACH(outer, json_get(options, "ports")) {
        AUTO_FREE char *port = string_format("%s/tcp", json_key(outer));
        const char *text = json_string(outer);
        json_add(exposed, port, json_new_object());
        struct json *binding = json_append(add_list(bindings, port, NULL), json_new_object());
        json_add(binding, "HostIp", json_new_bytes((struct slice){ text, strcspn(text, ":") }));
        json_put_string(binding, "HostPort", strchr(text, ':') + 1);
    }
}

/* Elsewhere such a file ends with the container, and a package that installs one needs it. */
const char *create_request_guest_job(const struct layout *layout)
{
    for (const struct layout_mount *mount = layout->mounts; mount < layout->mounts + layout->count;
         mount++)
        if (mount->is_writable && mount->kind != LAYOUT_TMPFS)
            return GUEST_SERVES_WITHOUT_SETUID;
    return GUEST_SERVES;
}

/* Nothing of the image runs unasked, and no log keeps what passes through the streams. */
static void add_process(const struct create_request *request, struct json *body)
{
    static const char *const streams[] = { "AttachStdin", "AttachStdout", "AttachStderr",
                                           "OpenStdin", "StdinOnce" };
    bool is_named = request->config->name != NULL;
    json_put_string(body, "Image", json_get_string(request->image, "Id"));
    json_put_string(body, "User", request->layout->user);
    json_put_string(body, "WorkingDir", "/");
    json_put_string(body, "StopSignal", "SIGKILL");
    add_list(body, "Entrypoint", GUEST_PATH);
    add_list(body, "Cmd", is_named ? GUEST_HOLDS : create_request_guest_job(request->layout));
    /* Podman sets a timer even for this one. */
    if (json_first(json_at(request->image, "/Config/Healthcheck/Test")))
        add_list(json_add(body, "Healthcheck", json_new_object()), "Test", "NONE");
    for (size_t i = 0; i < ARRAY_LENGTH(streams); i++)
        json_put_boolean(body, streams[i], !is_named);

    struct json *host = json_get(body, "HostConfig");
    json_put_boolean(host, "Init", false);
    json_put_string(host, "IpcMode", "private");
    /* So that /sys/fs/cgroup holds the run's own limits, whatever the engine's default. */
    json_put_string(host, "CgroupnsMode", "private");
    json_put_integer(host, "OomScoreAdj", GUEST_OOM_SCORE);
    json_put_string(json_add(host, "LogConfig", json_new_object()), "Type", "none");
}

int create_request_build(const struct create_request *request, struct json **ret_body,
                         struct error *err)
{
    const struct json *options = request->config->options;
    if (request->api->is_podman && json_get(options, "runtime"))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "Podman's Docker API ignores `runtime`; leave it out, and start the "
                         "service as `podman --runtime NAME system service`");
    AUTO_JSON struct json *body = json_new_object();
    struct json *host = json_add(body, "HostConfig", json_new_object());
    add_process(request, body);
    add_limits(request, host);
    add_privileges(options, host);
    add_network(request, body);

    int64_t shared_bytes = json_integer(json_get(options, "shm_size"), request->spec->disk_bytes);
    json_put_integer(host, "ShmSize", shared_bytes);
    add_list(host, "Mounts", NULL);
    json_add(host, "Tmpfs", json_new_object());
    if (check_size(request, "shm_size", shared_bytes, err) < 0)
        return -1;
    for (size_t i = 0; i < request->layout->count; i++)
        if (add_layout_mount(request, &request->layout->mounts[i], body, err) < 0)
            return -1;
    *ret_body = TAKE(body);
    return 0;
}
