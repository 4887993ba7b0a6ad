#include "worker/sandbox/docker/box.h"

#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/docker/blueprint.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/launcher/network.h"

#define TENANT_LABEL "runfleet.tenant"
#define DESIGN_LABEL "runfleet.design"
#define HELLO_PATIENCE_MS (60 * MS_PER_SECOND)
#define BUSY_PAUSE_MS 250
/* Another worker may remove a named container at any step of ours. */
#define ATTEMPTS_MAX 4

static struct digest label(const struct box *box, struct json *body)
{
    struct json *labels = json_add(body, "Labels", json_new_object());
    json_put_string(labels, TENANT_LABEL, box->charter->tenant);
    if (box->charter->name)
        json_put_string(labels, "runfleet.guest", volume_guest_digest().text);
    if (box->charter->has_filtered_network) {
        const struct json *servers = json_get(box->charter->options, "dns");
        AUTO_FREE char *text = servers ? json_print(servers, JSON_COMPACT) : string_copy("[]");
        json_put_string(labels, "runfleet.dns", text);
    }
    struct digest design = digest_of_json(body);
    json_put_string(labels, DESIGN_LABEL, design.text);
    json_put_string(labels, OWNER_LABEL, box->charter->is_kept ? "" : box->owner);
    blueprint_add_volume(body, box->volume->name, CONTAINER_GUEST_FOLDER, false);
    if (box->volume->hosts_path)
        blueprint_add_file(body, box->volume->hosts_path, "/etc/hosts");
    return design;
}

static int read_id(const struct json *answer, struct digest *ret_id, struct error *err)
{
    return digest_parse(json_get_string(answer, "Id"), ret_id)
               ? 0
               : error_set(err, ERR_ISOLATION_UNAVAILABLE, "the engine's answer lacks an id");
}

static int create(const struct box *box, const struct json *body, struct digest *ret_id,
                  struct error *err)
{
    const char *name = box->charter->name;
    const char *platform = json_get_string(box->charter->options, "platform");
    AUTO_CALL struct call call = { "POST", .body = body };
    if (api_call(box->api, &call, err, "/containers/create?name=%s&platform=%s", name ? name : "",
                 platform ? platform : "") < 0)
        return error_wrap(err, err->code, "cannot make the container");
    return read_id(call.answer, ret_id, err);
}

/* Podman leaves a container without a network of its own with the image's file. */
static int write_resolver_file(const struct box *box, const struct digest *id, struct error *err)
{
    AUTO_STRINGS struct strings servers = { 0 };
    json_to_strings(json_get(box->charter->options, "dns"), &servers);
    AUTO_FREE char *text = network_make_resolver_file(&servers);
    return volume_put_file(box->api, id->text, "etc/resolv.conf", slice_of(text), err);
}

static int start(const struct box *box, const struct digest *id, struct error *err)
{
    if (box->charter->has_filtered_network && box->api->is_podman &&
        write_resolver_file(box, id, err) < 0)
        return error_wrap(err, err->code, "cannot give the container its /etc/resolv.conf");
    AUTO_CALL struct call call = { .method = "POST" };
    return api_call(box->api, &call, err, "/containers/%s/start", id->text) < 0
               ? error_wrap(err, err->code, "cannot start the container")
               : 0;
}

static int greet(struct box *box, struct error *err)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (tunnel_await(&box->tunnel, FRAME_HELLO, HELLO_PATIENCE_MS, &content, err) < 0) {
        if (box->tunnel.complaint.size == 0)
            error_append(err,
                         ". The engine's host must have this one's architecture, and the limits "
                         "must leave its runtime room");
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot start the container's guest");
    }
    const struct frame frame = { FRAME_HELLO, buffer_slice(&content) };
    return frame_read(&frame, &box->hello, sizeof box->hello)
               ? 0
               : error_set(err, ERR_ISOLATION_UNAVAILABLE, "the container has another guest");
}

static int open_fresh(struct box *box, const struct json *body, struct error *err)
{
    if (create(box, body, &box->id, err) < 0)
        return -1;
    AUTO_FREE char *path = string_format(
        "/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys=", box->id.text);
    if (api_attach(box->api, path, "", &box->tunnel.fd, err) < 0 || start(box, &box->id, err) < 0)
        return -1;
    return greet(box, err);
}

static int check_ours(const struct box *box, const struct json *found, const struct digest *design,
                      struct error *err)
{
    const struct json *labels = json_at(found, "/Config/Labels");
    if (!text_equal(json_get_string(labels, TENANT_LABEL), box->charter->tenant))
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the name %s belongs to somebody else's container; choose another",
                         box->charter->name);
    if (!text_equal(json_get_string(labels, DESIGN_LABEL), design->text))
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the container %s was made with another image, other options, limits or "
                         "mounts, or by another release; remove it, or choose another name",
                         box->charter->name);
    return 0;
}

static int enter(struct box *box, const struct digest *id, struct error *err)
{
    AUTO_JSON struct json *body = json_new_object();
    json_put_boolean(body, "AttachStdin", true);
    json_put_boolean(body, "AttachStdout", true);
    json_put_boolean(body, "AttachStderr", true);
    struct json *command = json_add(body, "Cmd", json_new_array());
    json_append(command, json_new_string(GUEST_PATH));
    json_append(command, json_new_string(box->guest_job));
    AUTO_CALL struct call call = { "POST", .body = body };
    struct digest exec;
    if (api_call(box->api, &call, err, "/containers/%s/exec", id->text) < 0 ||
        read_id(call.answer, &exec, err) < 0)
        return -1;
    AUTO_FREE char *path = string_format("/exec/%s/start", exec.text);
    if (api_attach(box->api, path, "{\"Detach\":false,\"Tty\":false}", &box->tunnel.fd, err) < 0)
        return -1;
    return greet(box, err);
}

static int try_named(struct box *box, const struct json *body, const struct digest *design,
                     struct error *err)
{
    AUTO_CALL struct call found = { .method = "GET" };
    struct digest id;
    if (api_call(box->api, &found, err, "/containers/%s/json", box->charter->name) < 0 &&
        found.status != HTTP_NOT_FOUND)
        return -1;
    /* An engine also finds a container by the start of its id. */
    const char *name = json_get_string(found.answer, "Name");
    box->is_reused = name && text_equal(name + (*name == '/'), box->charter->name);
    if (box->is_reused
            ? check_ours(box, found.answer, design, err) < 0 || read_id(found.answer, &id, err) < 0
            : create(box, body, &id, err) < 0)
        return -1;

    bool is_running = box->is_reused && json_is_true(json_at(found.answer, "/State/Running"));
    if ((!is_running && start(box, &id, err) < 0) || enter(box, &id, err) < 0) {
        if (!box->is_reused)
            owner_remove_container(box->api, id.text, &(struct error){ 0 });
        return -1;
    }
    if (!box->hello.is_busy)
        box->id = id;
    return 0;
}

static int open_named(struct box *box, const struct json *body, const struct digest *design,
                      struct error *err)
{
    for (int failures = 0;;) {
        int status = try_named(box, body, design, err);
        if (status == 0 && !box->hello.is_busy)
            return 0;
        tunnel_close(&box->tunnel);
        failures = status < 0 ? failures + 1 : 0;
        if ((status < 0 && err->code != ERR_ISOLATION_UNAVAILABLE) || failures == ATTEMPTS_MAX ||
            inbox_pause(box->inbox, BUSY_PAUSE_MS, err) < 0)
            return -1;
    }
}

int box_open(struct box *box, struct json *body, struct error *err)
{
    struct digest design = label(box, body);
    return box->charter->name ? open_named(box, body, &design, err) : open_fresh(box, body, err);
}

/* The streams may end before the engine has learnt how the container did. */
bool box_ran_out_of_memory(const struct box *box)
{
    AUTO_CALL struct call wait = { "POST", .patience_ms = 2 * MS_PER_SECOND };
    AUTO_CALL struct call call = { .method = "GET" };
    struct error err;
    api_call(box->api, &wait, &err, "/containers/%s/wait", box->id.text);
    return api_call(box->api, &call, &err, "/containers/%s/json", box->id.text) == 0 &&
           json_is_true(json_at(call.answer, "/State/OOMKilled"));
}

static void remove_all(const struct box *box)
{
    const struct json *options = box->charter->options;
    struct error err;
    if (owner_remove_container(box->api, box->id.text, &err) < 0)
        log_warning("cannot remove the container %.12s: %s", box->id.text, err.message);
    if (!json_is_true(json_get(options, "volumes_remove")))
        return;
    JSON_FOR_EACH(name, json_get(options, "named_volumes"))
        if (volume_remove(box->api, json_string(name), &err) < 0)
            log_warning("cannot remove the volume %s: %s", json_string(name), err.message);
}

/* A named container is removed while its guest still keeps other runs out. */
void box_close(struct box *box, bool has_ended_well)
{
    if (*box->id.text && !(box->charter->is_kept && has_ended_well))
        remove_all(box);
    tunnel_close(&box->tunnel);
    box->id = (struct digest){ 0 };
}
