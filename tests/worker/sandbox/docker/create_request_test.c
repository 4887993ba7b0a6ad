#include "worker/sandbox/docker/create_request.h"

#include <unistd.h>

#include "shared/base/path.h"
#include "tests/support/test.h"

/* `workspace` is a folder of the host, with `target` mounted within it; or both are NULL. */
static int draw(const char *options_text, bool is_podman, const char *workspace, const char *target,
                struct json **ret_body, struct error *err)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_JSON struct json *options = test_json(options_text);
    AUTO_JSON struct json *image =
        test_json("{`Id`: `i`, `Config`: {`Healthcheck`: {`Test`: [`CMD`]}}}");
    ck_assert(container_review(options, "", "", &problems));
    DONE(allowlist_done) struct allowlist rules = { 0 };
    struct sandbox_spec spec = { "",          64 * MIB, 8 * MIB,
                                 250000,      5,        container_wants_network(options),
                                 .demands = 0 };
    if (workspace) {
        strings_add_owned(&rules.grants, string_format("%s:workspace", workspace));
        strings_add(&rules.grants, workspace);
        spec.mount_sources.count = 2;
    }
    char *sources[] = { (char *)workspace, (char *)workspace };
    char *targets[] = { WORKSPACE_PATH, (char *)target };
    char *modes[] = { "workspace", "ro" };
    spec.mount_sources.items = sources;
    spec.mount_targets.items = targets;
    spec.mount_modes.items = modes;

    const struct api api = { .is_podman = is_podman, .limits_memory = true, true, true, true };
    const struct container_config config = { .options = options, .may_be_root = true };
    DONE(layout_done) struct layout layout = { 0 };
    if (layout_open(&(struct source_rules){ "/", &rules }, &spec, &config, &layout, err) < 0)
        return -1;
    return create_request_build(
        &(struct create_request){ &api, &spec, &config, &layout, image, -1 }, ret_body, err);
}

static const struct {
    const char *options, *pointer, *expected;
} settings[] = {
    { "{`image`: `a`}", "/HostConfig/MemorySwap", "67108864" },
    { "{`image`: `a`}", "/HostConfig/CpuQuota", "25000" },
    { "{`image`: `a`}", "/HostConfig/CapDrop", "[\"ALL\"]" },
    { "{`image`: `a`}", "/Healthcheck/Test", "[\"NONE\"]" },
    { "{`image`: `a`, `user`: 7}", "/User", "\"7:7\"" },
    { "{`image`: `a`, `network`: true}", "/HostConfig/NetworkMode", "\"none\"" },
    { "{`image`: `a`, `network`: `bridge`}", "/HostConfig/NetworkMode", "\"bridge\"" },
    { "{`image`: `a`}", "/Cmd", "[\"serve\"]" },
    { "{`image`: `a`, `named_volumes`: {`/a`: `vol`}}", "/Cmd", "[\"serve-without-setuid\"]" },
    { "{`image`: `a`, `privileged`: true}", "/HostConfig/Privileged", "true" },
    { "{`image`: `a`, `cap_add`: [`ALL`], `cap_drop`: [`KILL`]}", "/HostConfig/CapDrop",
      "[\"KILL\"]" },
    { "{`image`: `a`, `tmpfs`: {`/tmp`: `noexec,mode=700,size=1m`}}", "/HostConfig/Tmpfs/~1tmp",
      "\"rw,noexec,nosuid,nodev,size=1048576,mode=700,nr_inodes=1280,uid=65534,gid=65534\"" },
    { "{`image`: `a`, `network`: `bridge`, `ports`: {`80`: `0.0.0.0:81`}}",
      "/HostConfig/PortBindings", "{\"80/tcp\":[{\"HostIp\":\"0.0.0.0\",\"HostPort\":\"81\"}]}" },
};

TEST_ROWS(an_option_becomes_the_engines_setting, settings)
{
    AUTO_JSON struct json *body = NULL;
    struct error err;
    ASSERT_OK(draw(row->options, false, NULL, NULL, &body, &err));
    assert_json(json_at(body, row->pointer), row->expected);
}

TEST(what_podman_would_ignore_or_misread_is_refused)
{
    struct json *body;
    struct error err;
    ASSERT_FAILS(draw("{`image`: `a`, `runtime`: `runsc`}", true, NULL, NULL, &body, &err),
                 ERR_ISOLATION_UNAVAILABLE, "podman --runtime");
    ASSERT_FAILS(draw("{`image`: `a`, `named_volumes`: {`/a,src=/b`: `vol`}}", true, NULL, NULL,
                      &body, &err),
                 ERR_MOUNT_NOT_ALLOWED, "a comma");
}

TEST(a_mount_point_in_a_folder_of_the_host_is_made_through_no_link)
{
    AUTO_FREE char *folder = test_folder();
    AUTO_FREE char *point = path_join(folder, "work/inputs");
    AUTO_FREE char *link = path_join(folder, "link");
    AUTO_JSON struct json *body = NULL;
    struct error err;
    ASSERT_OK(draw("{`image`: `a`}", false, folder, "/workspace/work/inputs", &body, &err));
    ck_assert_int_eq(rmdir(point), 0);
    ck_assert_uint_eq(json_count(json_at(body, "/HostConfig/Tmpfs")), 1);

    ck_assert_int_eq(symlink("work", link), 0);
    ASSERT_FAILS(draw("{`image`: `a`}", false, folder, "/workspace/link/inputs", &body, &err),
                 ERR_ISOLATION_UNAVAILABLE, "make the mount point");
    ck_assert_int_eq(access(point, F_OK), -1);
}
