#include "worker/sandbox/docker/report.h"

#include <stdio.h>

#include "shared/base/text.h"
#include "worker/sandbox/docker/image.h"

/* Only what has that form, so that the whole always fits. */
static const char *digest_or_null(const char *text)
{
    return text && text_is_hex(text_after(text, "sha256:"), DIGEST_DIGITS) ? text : NULL;
}

static struct json *list_gaps(const struct container *container, bool has_network,
                              bool has_confirmed_mounts)
{
    const struct api *api = container->api;
    const struct {
        const char *name;
        bool is_missing;
    } gaps[] = {
        { "memory_mb", !api->limits_memory },
        { "cpu_cores", !api->limits_cpu },
        { "max_processes",
          !api->limits_processes || container_config_uses_gvisor(container->config, api) },
        { "swap", !api->limits_swap },
        { "disk_total", true },
        { "denied_ranges", has_network && !container->config->has_filtered_network },
        { "mount_identity", !has_confirmed_mounts },
    };
    struct json *list = json_new_array();
    for (size_t i = 0; i < ARRAY_LENGTH(gaps); i++)
        if (gaps[i].is_missing)
            json_append(list, json_new_string(gaps[i].name));
    return list;
}

void report_write(const struct container *container, const struct sandbox_spec *spec,
                  const struct json *image, bool has_confirmed_mounts, struct sandbox_end *end)
{
    const struct api *api = container->api;
    const char *name = json_get_string(container->config->options, "image");
    AUTO_JSON struct json *report = json_new_object();
    json_put_string(report, "engine", api->is_podman ? "podman" : "docker");
    json_put_string(report, "id", container->id.text);
    json_put_string(report, "image", name);
    json_put_string(report, "image_id", digest_or_null(json_get_string(image, "Id")));
    json_put_string(report, "image_digest", digest_or_null(image_digest(image, name)));
    json_put_integer(report, "uid", container->hello.uid);
    json_put_boolean(report, "reused", container->is_reused);
    json_add(report, "not_enforced", list_gaps(container, spec->has_network, has_confirmed_mounts));
    AUTO_FREE char *text = json_print(report, JSON_COMPACT);
    snprintf(end->container, sizeof end->container, "%s", text);

    end->has_cgroup = api->limits_memory || api->limits_cpu || api->limits_processes;
    end->isolation = ISOLATION_NAMESPACES | (container->hello.has_seccomp ? ISOLATION_SECCOMP : 0);
}

void report_usage(const struct guest_usage *usage, const struct sandbox_spec *spec,
                  struct sandbox_end *end)
{
    end->cpu_us = usage->cpu_us;
    end->peak_memory_bytes = usage->peak_memory_bytes;
    end->oom_kills = usage->oom_kills;
    /* A smaller tmpfs has the size that the container's options gave it. */
    end->limits_met |= (usage->memory_refusals > 0 ? MET_MEMORY : 0) |
                       (usage->process_refusals > 0 ? MET_PROCESSES : 0) |
                       (usage->full_tmpfs_bytes >= spec->disk_bytes ? MET_DISK : 0);
}
