#include "worker/sandbox/docker/container.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/docker/create_request.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/network/network.h"

#define TENANT_LABEL "runfleet.tenant"
#define DESIGN_LABEL "runfleet.design"
#define HELLO_PATIENCE_MS (60 * MS_PER_SECOND)
#define BUSY_PAUSE_MS 250
/* Another worker may remove a named container at any step of ours. */
#define ATTEMPTS_MAX 4

static struct digest label(const struct container *container, struct json *body)
{
    struct json *labels = json_add(body, "Labels", json_new_object());
    json_put_string(labels, TENANT_LABEL, container->config->tenant);
    if (container->config->name)
        json_put_string(labels, "runfleet.guest", volume_guest_digest().text);
    if (container->config->has_filtered_network) {
        const struct json *servers = json_get(container->config->options, "dns");
        AUTO_FREE char *text = servers ? json_print(servers, JSON_COMPACT) : string_copy("[]");
        json_put_string(labels, "runfleet.dns", text);
    }
    struct digest design = digest_of_json(body);
    json_put_string(labels, DESIGN_LABEL, design.text);
    json_put_string(labels, OWNER_LABEL, container->config->is_kept ? "" : container->owner);
    create_request_add_volume(body, container->volume->name, CONTAINER_GUEST_FOLDER, false);
    if (container->volume->hosts_path)
        create_request_add_file(body, container->volume->hosts_path, "/etc/hosts");
    return design;
}

static int read_id(const struct json *answer, struct digest *ret_id, struct error *err)
{
    return digest_parse(json_get_string(answer, "Id"), ret_id)
               ? 0
               : error_set(err, ERR_ISOLATION_UNAVAILABLE, "the engine's answer lacks an id");
}

static int create(const struct container *container, const struct json *body, struct digest *ret_id,
                  struct error *err)
{
    const char *name = container->config->name;
    const char *platform = json_get_string(container->config->options, "platform");
    AUTO_CALL struct call call = { "POST", .body = body };
    if (api_call(container->api, &call, err, "/containers/create?name=%s&platform=%s",
                 name ? name : "", platform ? platform : "") < 0)
        return error_wrap(err, err->code, "cannot make the container");
    return read_id(call.answer, ret_id, err);
}

/* Podman leaves a container without a network of its own with the image's file. */
static int write_resolver_file(const struct container *container, const struct digest *id,
                               struct error *err)
{
    AUTO_STRINGS struct strings servers = { 0 };
    json_to_strings(json_get(container->config->options, "dns"), &servers);
    AUTO_FREE char *text = network_make_resolver_file(&servers);
    return volume_put_file(container->api, id->text, "etc/resolv.conf", slice_of(text), err);
}

static int start(const struct container *container, const struct digest *id, struct error *err)
{
    if (container->config->has_filtered_network && container->api->is_podman &&
        write_resolver_file(container, id, err) < 0)
        return error_wrap(err, err->code, "cannot give the container its /etc/resolv.conf");
    AUTO_CALL struct call call = { .method = "POST" };
    return api_call(container->api, &call, err, "/containers/%s/start", id->text) < 0
               ? error_wrap(err, err->code, "cannot start the container")
               : 0;
}

static int greet(struct container *container, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (tunnel_await(&container->tunnel, FRAME_HELLO, HELLO_PATIENCE_MS, &content, err) < 0) {
        if (container->tunnel.complaint.size == 0)
            error_append(err,
                         ". The engine's host must have this one's architecture, and the limits "
                         "must leave its runtime room");
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot start the container's guest");
    }
    const struct frame frame = { FRAME_HELLO, buffer_slice(&content) };
    return frame_read(&frame, &container->hello, sizeof container->hello)
               ? 0
               : error_set(err, ERR_ISOLATION_UNAVAILABLE, "the container has another guest");
}

static int open_fresh(struct container *container, const struct json *body, struct error *err)
{
    if (create(container, body, &container->id, err) < 0)
        return -1;
    AUTO_FREE char *path = string_format(
        "/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys=", container->id.text);
    if (api_attach(container->api, path, "", &container->tunnel.fd, err) < 0 ||
        start(container, &container->id, err) < 0)
        return -1;
    return greet(container, err);
}

static int check_ours(const struct container *container, const struct json *found,
                      const struct digest *design, struct error *err)
{
    const struct json *labels = json_at(found, "/Config/Labels");
    if (!text_equal(json_get_string(labels, TENANT_LABEL), container->config->tenant))
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the name %s belongs to somebody else's container; choose another",
                         container->config->name);
    if (!text_equal(json_get_string(labels, DESIGN_LABEL), design->text))
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the container %s was made with another image, other options, limits or "
                         "mounts, or by another release; remove it, or choose another name",
                         container->config->name);
    return 0;
}

static int enter(struct container *container, const struct digest *id, bool joins,
                 struct error *err)
{
    AUTO_JSON struct json *body = json_new_object();
    json_put_boolean(body, "AttachStdin", true);
    json_put_boolean(body, "AttachStdout", true);
    json_put_boolean(body, "AttachStderr", true);
    struct json *command = json_add(body, "Cmd", json_new_array());
    json_append(command, json_new_string(GUEST_PATH));
    json_append(command, json_new_string(container->guest_job));
    if (joins)
        json_append(command, json_new_string(GUEST_JOINS));
    AUTO_CALL struct call call = { "POST", .body = body };
    struct digest exec;
    if (api_call(container->api, &call, err, "/containers/%s/exec", id->text) < 0 ||
        read_id(call.answer, &exec, err) < 0)
        return -1;
    AUTO_FREE char *path = string_format("/exec/%s/start", exec.text);
    if (api_attach(container->api, path, "{\"Detach\":false,\"Tty\":false}", &container->tunnel.fd,
                   err) < 0)
        return -1;
    return greet(container, err);
}

static int try_named(struct container *container, const struct json *body,
                     const struct digest *design, struct error *err)
{
    AUTO_CALL struct call found = { .method = "GET" };
    struct digest id;
    if (api_call(container->api, &found, err, "/containers/%s/json", container->config->name) < 0 &&
        found.status != HTTP_NOT_FOUND)
        return -1;
    /* An engine also finds a container by the start of its id. */
    const char *name = json_get_string(found.answer, "Name");
    container->is_reused = name && text_equal(name + (*name == '/'), container->config->name);
    if (container->is_reused ? check_ours(container, found.answer, design, err) < 0 ||
                                   read_id(found.answer, &id, err) < 0
                             : create(container, body, &id, err) < 0)
        return -1;

    bool is_running = container->is_reused && json_is_true(json_at(found.answer, "/State/Running"));
    if ((!is_running && start(container, &id, err) < 0) || enter(container, &id, false, err) < 0) {
        if (!container->is_reused)
            owner_remove_container(container->api, id.text, &(struct error){ 0 });
        return -1;
    }
    if (!container->hello.is_busy)
        container->id = id;
    return 0;
}

static int open_named(struct container *container, const struct json *body,
                      const struct digest *design, struct error *err)
{
    for (int failures = 0;;) {
        int status = try_named(container, body, design, err);
        if (status == 0 && !container->hello.is_busy)
            return 0;
        tunnel_close(&container->tunnel);
        failures = status < 0 ? failures + 1 : 0;
        if ((status < 0 && err->code != ERR_ISOLATION_UNAVAILABLE) || failures == ATTEMPTS_MAX ||
            worker_link_pause(container->worker, BUSY_PAUSE_MS, err) < 0)
            return -1;
    }
}

int container_open(struct container *container, struct json *body, struct error *err)
{
    struct digest design = label(container, body);
    return container->config->name ? open_named(container, body, &design, err)
                                   : open_fresh(container, body, err);
}

int container_join(struct container *container, struct error *err)
{
    return enter(container, &container->id, true, err) < 0
               ? error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot join the kept container")
               : 0;
}

/* The streams may end before the engine has learnt how the container did. */
bool container_ran_out_of_memory(const struct container *container)
{
    AUTO_CALL struct call wait = { "POST", .patience_ms = 2 * MS_PER_SECOND };
    AUTO_CALL struct call call = { .method = "GET" };
    struct error err;
    api_call(container->api, &wait, &err, "/containers/%s/wait", container->id.text);
    return api_call(container->api, &call, &err, "/containers/%s/json", container->id.text) == 0 &&
           json_is_true(json_at(call.answer, "/State/OOMKilled"));
}

static void remove_all(const struct container *container)
{
    const struct json *options = container->config->options;
    struct error err;
    if (owner_remove_container(container->api, container->id.text, &err) < 0)
        log_warning("cannot remove the container %.12s: %s", container->id.text, err.message);
    if (!json_is_true(json_get(options, "volumes_remove")))
        return;
    JSON_FOR_EACH(name, json_get(options, "named_volumes"))
        if (volume_remove(container->api, json_string(name), &err) < 0)
            log_warning("cannot remove the volume %s: %s", json_string(name), err.message);
}

/* A named container is removed while its guest still keeps other runs out. */
void container_close(struct container *container, bool has_ended_well)
{
    if (*container->id.text && !(container->config->is_kept && has_ended_well))
        remove_all(container);
    tunnel_close(&container->tunnel);
    container->id = (struct digest){ 0 };
}
