#include "worker/sandbox/docker/volume.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/sandbox/docker/create_request.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/embedded.h"

EMBED_BUILT(guest_program, GUEST_NAME)

struct digest volume_guest_digest(void)
{
    return digest_of(guest_program());
}

/* A file or a folder of root's. Its name is ASCII. */
struct member {
    const char *name;
    mode_t mode;
    struct slice content;
};

static la_ssize_t keep_bytes(struct archive *writer, void *tar, const void *bytes, size_t size)
{
    (void)writer;
    buffer_add(tar, bytes, size);
    return (la_ssize_t)size;
}

/* Writing to memory cannot fail, and the engine refuses a tar that is damaged. */
static struct buffer make_tar(const struct member *members, size_t count)
{
    struct buffer tar = { 0 };
    struct archive *writer = memory_checked(archive_write_new());
    archive_write_set_format_pax_restricted(writer);
    archive_write_open(writer, &tar, NULL, keep_bytes, NULL);
    for (const struct member *member = members; member < members + count; member++) {
        struct archive_entry *header = memory_checked(archive_entry_new());
        archive_entry_copy_pathname(header, member->name);
        archive_entry_set_mode(header, member->mode);
        archive_entry_set_size(header, (la_int64_t)member->content.size);
        archive_write_header(writer, header);
        archive_write_data(writer, member->content.data, member->content.size);
        archive_entry_free(header);
    }
    archive_write_free(writer);
    return tar;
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
        const struct member files[] = { { GUEST_NAME, AE_IFREG | 0555, guest_program() },
                                        { "hosts", AE_IFREG | 0444, slice_of(hosts) } };
        AUTO_BUFFER struct buffer tar = make_tar(files, hosts ? 2 : 1);
        /* If it was pruned just before a container named it, the engine has made an empty one. */
        if ((call.status != HTTP_NOT_FOUND && volume_remove(maker->api, name, err) < 0) ||
            make(maker, name, maker->owner, CONTAINER_GUEST_FOLDER, buffer_slice(&tar), err) < 0 ||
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
    const struct member folder = { "." CONTAINER_GUEST_FOLDER "/", AE_IFDIR | 0777, slice_of("") };
    AUTO_BUFFER struct buffer tar = make_tar(&folder, 1);
    return make(maker, name, "", "/", buffer_slice(&tar), err);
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
    AUTO_BUFFER struct buffer tar = make_tar(&(struct member){ path, AE_IFREG | 0644, content }, 1);
    AUTO_CALL struct call call = { "PUT", .archive = buffer_slice(&tar) };
    return api_call(api, &call, err, "/containers/%s/archive?path=/", container_id);
}
