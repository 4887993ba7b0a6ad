#include "worker/sandbox/docker/volume.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tar.h>

#include "shared/base/text.h"
#include "worker/sandbox/docker/create_request.h"
#include "worker/sandbox/docker/owner.h"

#define TAR_BLOCK_BYTES 512

__asm__(".pushsection .rodata\nguest_start:\n.incbin \"" GUEST_NAME "\"\nguest_end:\n.popsection");
extern const char guest_start[] __attribute__((visibility("hidden")));
extern const char guest_end[] __attribute__((visibility("hidden")));

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], sum[8], kind, link[100], magic[8];
};

static struct slice guest_program(void)
{
    return (struct slice){ guest_start, (uintptr_t)guest_end - (uintptr_t)guest_start };
}

struct digest volume_guest_digest(void)
{
    return digest_of(guest_program());
}

static void pad(struct buffer *tar)
{
    while (tar->size % TAR_BLOCK_BYTES != 0)
        buffer_add_char(tar, '\0');
}

/* The member belongs to root. */
static void add_member(struct buffer *tar, const char *name, char kind, unsigned mode,
                       struct slice content)
{
    struct tar_header header = { .uid = "0", .gid = "0", .time = "0", .kind = kind };
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.mode, sizeof header.mode, "%07o", mode & 0777);
    snprintf(header.size, sizeof header.size, "%011o", (unsigned)content.size);
    memcpy(header.magic, TMAGIC "\0" TVERSION, sizeof header.magic);
    memset(header.sum, ' ', sizeof header.sum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.sum, sizeof header.sum, "%06o", sum & 0777777);

    buffer_add(tar, &header, sizeof header);
    pad(tar);
    buffer_add_slice(tar, content);
    pad(tar);
}

static struct slice end_tar(struct buffer *tar)
{
    static const char end[2 * TAR_BLOCK_BYTES];
    buffer_add(tar, end, sizeof end);
    return buffer_slice(tar);
}

/* The volume is CONTAINER_GUEST_FOLDER, and the tar is unpacked in `folder`. */
static int fill(const struct volume_maker *maker, const char *name, const char *folder,
                struct slice tar, struct error *err)
{
    AUTO_JSON struct json *body = json_new_object();
    json_put_string(body, "Image", maker->image_id);
    json_append(json_add(body, "Entrypoint", json_new_array()), json_new_string(GUEST_PATH));
    json_put_string(json_add(body, "Labels", json_new_object()), OWNER_LABEL, maker->owner);
    struct json *host = json_add(body, "HostConfig", json_new_object());
    json_put_string(host, "NetworkMode", "none");
    json_add(host, "Mounts", json_new_array());
    create_request_add_volume(body, name, CONTAINER_GUEST_FOLDER, true);

    AUTO_CALL struct call made = { "POST", .body = body };
    if (api_call(maker->api, &made, err, "/containers/create") < 0)
        return -1;
    const char *id = json_get_string(made.answer, "Id");
    if (!text_is_hex(id, DIGEST_DIGITS))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the engine gives a container no id");
    AUTO_CALL struct call copy = { "PUT", .archive = tar };
    int status = api_call(maker->api, &copy, err, "/containers/%s/archive?path=%s", id, folder);
    return owner_remove_container(maker->api, id, status < 0 ? &(struct error){ 0 } : err) < 0
               ? -1
               : status;
}

static int make(const struct volume_maker *maker, const char *name, const char *owner,
                const char *folder, struct slice tar, struct error *err)
{
    AUTO_JSON struct json *body = json_new_object();
    json_put_string(body, "Name", name);
    json_put_string(json_add(body, "Labels", json_new_object()), OWNER_LABEL, owner);
    AUTO_CALL struct call call = { "POST", .body = body };
    if (api_call(maker->api, &call, err, "/volumes/create") == 0 &&
        fill(maker, name, folder, tar, err) == 0)
        return 0;
    if (call.status / 100 == 2)
        volume_remove(maker->api, name, &(struct error){ 0 });
    return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot make the volume %s", name);
}

int volume_ensure_guest(const struct volume_maker *maker, const char *hosts,
                        struct guest_volume *volume, struct error *err)
{
    AUTO_FREE char *all =
        string_format("%s %s %s", maker->owner, maker->image_id, hosts ? hosts : "");
    const char *name = volume->name =
        string_format(CONTAINER_GUEST_VOLUME "%.24s", digest_of(slice_of(all)).text);
    AUTO_CALL struct call call = { .method = "GET" };
    if (api_call(maker->api, &call, err, "/volumes/%s", name) < 0 && call.status != HTTP_NOT_FOUND)
        return -1;
    bool is_new = !json_get(json_get(call.answer, "Labels"), OWNER_LABEL);
    if (is_new) {
        AUTO_BUFFER struct buffer tar = { 0 };
        add_member(&tar, GUEST_NAME, REGTYPE, 0555, guest_program());
        if (hosts)
            add_member(&tar, "hosts", REGTYPE, 0444, slice_of(hosts));
        /* If it was pruned just before a container named it, the engine has made an empty one. */
        if ((call.status != HTTP_NOT_FOUND && volume_remove(maker->api, name, err) < 0) ||
            make(maker, name, maker->owner, CONTAINER_GUEST_FOLDER, end_tar(&tar), err) < 0 ||
            (hosts && api_call(maker->api, &call, err, "/volumes/%s", name) < 0))
            return -1;
    }
    const char *folder = json_get_string(call.answer, "Mountpoint");
    if (hosts && !folder)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the engine does not say where %s is",
                         name);
    volume->hosts_path = hosts ? string_format("%s/hosts", folder) : NULL;
    return is_new;
}

void guest_volume_done(struct guest_volume *volume)
{
    free(TAKE(volume->name));
    free(TAKE(volume->hosts_path));
}

int volume_ensure_named(const struct volume_maker *maker, const char *name, struct error *err)
{
    AUTO_CALL struct call call = { .method = "GET" };
    int status = api_call(maker->api, &call, err, "/volumes/%s", name);
    if (call.status != HTTP_NOT_FOUND)
        return status;
    AUTO_BUFFER struct buffer tar = { 0 };
    add_member(&tar, "." CONTAINER_GUEST_FOLDER "/", DIRTYPE, 0777, slice_of(""));
    return make(maker, name, "", "/", end_tar(&tar), err);
}

int volume_remove(const struct api *api, const char *name, struct error *err)
{
    AUTO_CALL struct call call = { .method = "DELETE" };
    return api_call(api, &call, err, "/volumes/%s", name) < 0 && call.status != HTTP_NOT_FOUND ? -1
                                                                                               : 0;
}

int volume_put_file(const struct api *api, const char *container_id, const char *path,
                    struct slice content, struct error *err)
{
    AUTO_BUFFER struct buffer tar = { 0 };
    add_member(&tar, path, REGTYPE, 0644, content);
    AUTO_CALL struct call call = { "PUT", .archive = end_tar(&tar) };
    return api_call(api, &call, err, "/containers/%s/archive?path=/", container_id);
}
