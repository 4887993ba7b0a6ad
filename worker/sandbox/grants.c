/* A pack is a row of NUL-ended entries, each of which starts with a letter for its kind. */
#include "worker/sandbox/grants.h"

#include <string.h>

enum kind {
    KIND_MOUNT = 'm',
    KIND_BLOCKED = 'b',
    KIND_NETWORK = 'n',
    KIND_IMAGE = 'i',
    KIND_CONTAINER_OPTION = 'c',
};

static void add_entry(struct buffer *pack, enum kind kind, const char *text)
{
    buffer_add_char(pack, (char)kind);
    buffer_add(pack, text, strlen(text) + 1);
}

static void add_entries(struct buffer *pack, enum kind kind, const struct strings *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        add_entry(pack, kind, texts->items[i]);
}

struct buffer grants_pack(const struct grants *grants)
{
    struct buffer pack = { 0 };
    add_entries(&pack, KIND_MOUNT, &grants->mounts.grants);
    add_entries(&pack, KIND_BLOCKED, &grants->mounts.blocked);
    if (grants->has_network)
        add_entry(&pack, KIND_NETWORK, "");
    add_entries(&pack, KIND_IMAGE, &grants->images);
    add_entries(&pack, KIND_CONTAINER_OPTION, &grants->container_options);
    return pack;
}

void grants_unpack(struct slice pack, struct grants *grants)
{
    for (size_t at = 0; at < pack.size; at += strlen(pack.data + at) + 1) {
        const char *text = pack.data + at + 1;
        switch ((enum kind)pack.data[at]) {
        case KIND_MOUNT:
            strings_add(&grants->mounts.grants, text);
            break;
        case KIND_BLOCKED:
            strings_add(&grants->mounts.blocked, text);
            break;
        case KIND_NETWORK:
            grants->has_network = true;
            break;
        case KIND_IMAGE:
            strings_add(&grants->images, text);
            break;
        case KIND_CONTAINER_OPTION:
            strings_add(&grants->container_options, text);
            break;
        }
    }
}

void grants_done(struct grants *grants)
{
    allowlist_done(&grants->mounts);
    strings_done(&grants->images);
    strings_done(&grants->container_options);
    *grants = (struct grants){ 0 };
}
