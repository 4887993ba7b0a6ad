/* What a container's options may be. */
#include "shared/unit/container.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"

#define ITEMS_MAX 64
#define TEXT_BYTES_MAX 255
#define OPTIONS_BYTES_MAX (32 * KIB)
#define MEMORY_BYTES_LEAST (6 * (int64_t)MIB)
#define DIGITS "0123456789"

#define TEXT(key) key, SHAPE_STRING, .rules = SHAPE_NAME, .size_max = TEXT_BYTES_MAX
#define LIST(key) key, SHAPE_LIST, .size_max = ITEMS_MAX, .items = &shape_name
#define MAP(key, most, values) key, SHAPE_MAP, .size_max = most, .items = values

static const struct shape value_shape = { .type = SHAPE_STRING, .rules = SHAPE_NO_NUL };
static const struct shape members[] = {
    { "image", SHAPE_STRING, SHAPE_REQUIRED | SHAPE_NAME, .size_max = TEXT_BYTES_MAX },
    { TEXT("url") },
    { TEXT("platform") },
    { TEXT("runtime") },
    { TEXT("name") },
    { TEXT("workdir") },
    { "user", .type = SHAPE_ANY },
    { "memory", .type = SHAPE_ANY },
    { "shm_size", .type = SHAPE_ANY },
    { "network", .type = SHAPE_ANY },
    { "cpus", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { "remove", .type = SHAPE_BOOLEAN },
    { "volumes_remove", .type = SHAPE_BOOLEAN },
    { "read_only", .type = SHAPE_BOOLEAN },
    { "privileged", .type = SHAPE_BOOLEAN },
    { LIST("cap_add") },
    { LIST("cap_drop") },
    { LIST("devices") },
    { LIST("dns") },
    { MAP("volumes", MOUNTS_MAX, &shape_name) },
    { MAP("named_volumes", MOUNTS_MAX, &shape_name) },
    { MAP("tmpfs", MOUNTS_MAX, &value_shape) },
    { MAP("env", ITEMS_MAX, &value_shape) },
    { MAP("extra_hosts", ITEMS_MAX, &shape_name) },
    { MAP("ulimits", ITEMS_MAX, NULL) },
    { MAP("ports", ITEMS_MAX, NULL) },
    { 0 },
};

/* Starts with a letter or a digit, so it is no option; and is safe in the path of a URL. */
static bool is_word(const char *text, const char *punctuation)
{
    for (const char *at = text; at && *at; at++)
        if (!isalnum((unsigned char)*at) && (at == text || !strchr(punctuation, *at)))
            return false;
    return text && *text && strlen(text) <= TEXT_BYTES_MAX && !strstr(text, "..") &&
           !strstr(text, "//");
}

static bool is_clean_path(const char *path)
{
    AUTO_FREE char *clean = path_normalise(path);
    return path[0] == '/' && text_equal(clean, path) && !json_text_has_nul(path);
}

static bool is_mount_point(const char *path)
{
    return is_clean_path(path) && path[1] && !path_within(path, "/proc") &&
           !path_within(path, "/sys") && !path_within(path, "/dev") &&
           !path_within(path, CONTAINER_GUEST_FOLDER);
}

static bool is_address(const char *text, int family)
{
    struct in6_addr address;
    return inet_pton(family, text, &address) == 1;
}

static bool is_port(const char *text)
{
    int64_t port;
    return text && *text != '0' && isdigit((unsigned char)*text) && text_to_integer(text, &port) &&
           port <= UINT16_MAX;
}

int64_t container_size(const char *text)
{
    static const char units[] = "kmg";
    size_t digits = text ? strspn(text, DIGITS) : 0;
    if (digits == 0 || digits > 15)
        return 0;
    const char *unit = text[digits] ? strchr(units, tolower((unsigned char)text[digits])) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    AUTO_FREE char *number = memory_copy(text, digits);
    int64_t count;
    bool fits = text_to_integer(number, &count) && count < INT64_C(1) << (49 - shift);
    return fits && !text[digits + (unit != NULL)] ? count << shift : 0;
}

bool container_user_ids(const char *user, int64_t *ret_uid, int64_t *ret_gid)
{
    const char *colon = strchr(user, ':');
    AUTO_FREE char *first = memory_copy(user, strcspn(user, ":"));
    return text_to_integer(first, ret_uid) && text_to_integer(colon ? colon + 1 : first, ret_gid) &&
           *ret_uid >= 0 && *ret_uid < INT32_MAX && *ret_gid >= 0 && *ret_gid < INT32_MAX;
}

/* Each of these takes an option, or an item of one, and gives its normal form or NULL. */
typedef struct json *reader(const struct json *value);

static struct json *keep_if(bool is_sound, const struct json *value)
{
    return is_sound ? json_copy(value) : NULL;
}

static struct json *read_image(const struct json *value)
{
    return keep_if(is_word(json_string(value), "._-/:@"), value);
}

static struct json *read_url(const struct json *value)
{
    const char *url = json_string(value);
    return keep_if(text_after(url, "unix:///") || text_after(url, "tcp://") ||
                       text_after(url, "http://"),
                   value);
}

static struct json *read_platform(const struct json *value)
{
    return keep_if(is_word(text_after(json_string(value), "linux/"), "_/"), value);
}

static struct json *read_name(const struct json *value)
{
    return keep_if(is_word(json_string(value), "._-") && json_string(value)[1], value);
}

static struct json *read_workdir(const struct json *value)
{
    return keep_if(is_clean_path(json_string(value)), value);
}

static struct json *read_user(const struct json *value)
{
    return is_word(json_text(value), "._-:") ? json_new_string(json_text(value)) : NULL;
}

static struct json *read_size(const struct json *value)
{
    int64_t bytes = container_size(json_text(value));
    return bytes > 0 ? json_new_integer(bytes) : NULL;
}

static struct json *read_memory(const struct json *value)
{
    return container_size(json_text(value)) >= MEMORY_BYTES_LEAST ? read_size(value) : NULL;
}

static struct json *read_network(const struct json *value)
{
    if (text_equal(json_string(value), "none"))
        return json_new_boolean(false);
    return keep_if(json_type(value) == JSON_BOOLEAN || is_word(json_string(value), "._-:"), value);
}

static struct json *read_capability(const struct json *value)
{
    AUTO_FREE char *name = string_copy(json_string(value));
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *bare = text_after(name, "CAP_") ? text_after(name, "CAP_") : name;
    return is_word(bare, "_") && !text_after(bare, "CAP_") ? json_new_string(bare) : NULL;
}

static struct json *read_device(const struct json *value)
{
    AUTO_STRINGS struct strings parts = { 0 };
    strings_add_split(&parts, json_string(value), ':');
    if (parts.count == 0 || parts.count > 3)
        return NULL;
    const char *inner = parts.items[parts.count > 1];
    const char *rights = parts.count > 2 ? parts.items[2] : "rwm";
    AUTO_FREE char *whole = string_format("%s:%s:%s", parts.items[0], inner, rights);
    return is_clean_path(parts.items[0]) && is_clean_path(inner) && !rights[strspn(rights, "rwm")]
               ? json_new_string(whole)
               : NULL;
}

static struct json *read_address(const struct json *value)
{
    const char *text = json_string(value);
    return keep_if(is_address(text, AF_INET) || is_address(text, AF_INET6), value);
}

static struct json *read_host(const struct json *value)
{
    if (!is_word(json_key(value), "._-"))
        return NULL;
    return text_equal(json_string(value), "host-gateway") ? json_copy(value) : read_address(value);
}

static struct json *read_volume(const struct json *value)
{
    return keep_if(is_mount_point(json_key(value)) && is_clean_path(json_string(value)) &&
                       mount_check_target(json_key(value), &(struct error){ 0 }) == 0,
                   value);
}

static struct json *read_named_volume(const struct json *value)
{
    return is_mount_point(json_key(value)) &&
                   !text_after(json_string(value), CONTAINER_GUEST_VOLUME)
               ? read_name(value)
               : NULL;
}

static struct json *read_tmpfs(const struct json *value)
{
    static const char *const plain[] = { "ro", "rw", "exec", "noexec", "nosuid", "nodev", NULL };
    AUTO_STRINGS struct strings words = { 0 };
    strings_add_split(&words, json_string(value), ',');
    for (size_t i = 0; i < words.count; i++) {
        const char *mode = text_after(words.items[i], "mode=");
        bool is_mode = mode && *mode && strlen(mode) <= 4 && !mode[strspn(mode, "01234567")];
        if (!is_mode && text_choice(words.items[i], plain) < 0 &&
            container_size(text_after(words.items[i], "size=")) == 0)
            return NULL;
    }
    return keep_if(is_mount_point(json_key(value)), value);
}

static struct json *read_variable(const struct json *value)
{
    const char *name = json_key(value);
    return keep_if(text_is_variable_name(name) && !text_after(name, "RUNFLEET_"), value);
}

static struct json *read_ulimit(const struct json *value)
{
    bool is_pair = json_type(value) == JSON_ARRAY && json_count(value) == 2;
    int64_t soft = json_integer(is_pair ? json_first(value) : value, -2);
    int64_t hard = is_pair ? json_integer(json_next(json_first(value)), -2) : soft;
    if (!is_word(json_key(value), "") || soft < -1 || hard < -1 || (uint64_t)soft > (uint64_t)hard)
        return NULL;
    struct json *pair = json_new_array();
    json_append(pair, json_new_integer(soft));
    json_append(pair, json_new_integer(hard));
    return pair;
}

static struct json *read_port(const struct json *value)
{
    const char *text = json_text(value) ? json_text(value) : "";
    const char *colon = strchr(text, ':');
    const char *port = colon ? colon + 1 : text;
    AUTO_FREE char *address =
        colon ? memory_copy(text, (size_t)(colon - text)) : string_copy("127.0.0.1");
    AUTO_FREE char *whole = string_format("%s:%s", address, port);
    return is_port(json_key(value)) && is_port(port) && is_address(address, AF_INET)
               ? json_new_string(whole)
               : NULL;
}

static const struct rule {
    const char *option;
    reader *read;
    bool has_items;
    const char *wanted;
} rules[] = {
    { "image", read_image, false, "be an image's name, such as python:3.13" },
    { "url", read_url, false, "be unix:///PATH or tcp://HOST:PORT" },
    { "platform", read_platform, false, "be a platform of Linux, such as linux/amd64" },
    { "runtime", read_name, false, "be the name of one of the engine's runtimes, such as runsc" },
    { "name", read_name, false, "be two or more letters, digits, \".\", \"_\" and \"-\"" },
    { "workdir", read_workdir, false, "be an absolute path in its shortest form" },
    { "user", read_user, false, "be USER or USER:GROUP, by name or number" },
    { "memory", read_memory, false, "be a whole number with k, m or g, and at least 6m" },
    { "shm_size", read_size, false, "be a whole number with k, m or g, such as 64m" },
    { "network", read_network, false, "be true, false or a network's name" },
    { "cap_add", read_capability, true, "list capabilities, such as NET_RAW" },
    { "cap_drop", read_capability, true, "list capabilities, such as NET_RAW" },
    { "devices", read_device, true, "list HOST[:CONTAINER[:rwm]], with absolute paths" },
    { "dns", read_address, true, "list IP addresses" },
    { "extra_hosts", read_host, true, "map names to IP addresses or to host-gateway" },
    { "volumes", read_volume, true, "map paths such as /data to absolute paths of the host" },
    { "named_volumes", read_named_volume, true, "map paths such as /data to names of volumes" },
    { "tmpfs", read_tmpfs, true,
      "map paths such as /scratch to options among size=, mode=, ro, rw, exec and noexec" },
    { "env", read_variable, true, "name variables without \"=\", and not RUNFLEET_*" },
    { "ulimits", read_ulimit, true, "map names such as nofile to a number or to [soft, hard]" },
    { "ports", read_port, true, "map the container's ports to PORT or \"ADDRESS:PORT\"" },
};

static struct json *read_items(reader *read, const struct json *items)
{
    bool is_list = json_type(items) == JSON_ARRAY;
    AUTO_JSON struct json *all = is_list ? json_new_array() : json_new_object();
    JSON_FOR_EACH(item, items) {
        struct json *normal = read(item);
        if (!normal)
            return NULL;
        if (is_list)
            json_append(all, normal);
        else
            json_add(all, json_key(item), normal);
    }
    return TAKE(all);
}

/* Options that would otherwise be taken and have no effect. */
static const char *find_conflict(const struct json *container)
{
    if (json_first(json_get(container, "ports")) &&
        (!container_wants_network(container) ||
         text_equal(json_get_string(container, "network"), "host")))
        return "`ports` needs a `network` other than the host's";
    if (json_first(json_get(container, "dns")) && container_turns_off(container, "network"))
        return "`dns` needs a network";
    if (json_is_true(json_get(container, "volumes_remove")) &&
        (!json_first(json_get(container, "named_volumes")) ||
         container_turns_off(container, "remove")))
        return "`volumes_remove` needs `named_volumes`, and a container that is removed";
    if (json_is_true(json_get(container, "privileged")) &&
        json_first(json_get(container, "cap_drop")))
        return "a `privileged` container has every capability; remove `cap_drop`";
    AUTO_FREE char *text = json_print(container, JSON_COMPACT);
    return strlen(text) > OPTIONS_BYTES_MAX ? "the options take more than 32 KiB" : NULL;
}

bool container_review(struct json *container, const char *file, const char *pointer,
                      struct problems *problems)
{
    static const struct shape shape = { .type = SHAPE_OBJECT, .members = members };
    size_t before = problems_total(problems);
    if (!container || !shape_apply(&shape, container, file, pointer, problems))
        return !container;

    for (const struct rule *rule = rules; rule < rules + ARRAY_LENGTH(rules); rule++) {
        const struct json *value = json_get(container, rule->option);
        if (!value)
            continue;
        struct json *normal = rule->has_items ? read_items(rule->read, value) : rule->read(value);
        AUTO_FREE char *place = string_format("%s/%s", pointer, rule->option);
        if (normal)
            json_put(container, rule->option, normal);
        else
            problems_add(problems, file, place, "invalid_container", "must %s", rule->wanted);
    }
    const char *conflict = find_conflict(container);
    if (conflict)
        problems_add(problems, file, pointer, "invalid_container", "%s", conflict);
    return problems_total(problems) == before;
}

bool container_turns_off(const struct json *container, const char *option)
{
    const struct json *value = json_get(container, option);
    return json_type(value) == JSON_BOOLEAN && !json_is_true(value);
}

bool container_wants_network(const struct json *container)
{
    return json_get(container, "network") && !container_turns_off(container, "network");
}

bool container_leaves_traces(const struct json *container)
{
    return json_first(json_get(container, "volumes")) ||
           json_first(json_get(container, "named_volumes")) ||
           json_first(json_get(container, "devices")) || json_get(container, "name") ||
           json_is_true(json_get(container, "privileged")) ||
           json_first(json_get(container, "cap_add"));
}
