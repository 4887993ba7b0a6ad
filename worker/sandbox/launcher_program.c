#include "worker/sandbox/launcher_program.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/policy/allowlist.h"
#include "worker/sandbox/embedded.h"

EMBED_BUILT(launcher_bytes, "runfleet-launcher")

/* Adds the allow-list to the program's environment, and gives a descriptor to execute. */
static int open_program(const struct settings *settings, struct strings *environment,
                        struct error *err)
{
    DONE(allowlist_done) struct allowlist list = { 0 };
    if (allowlist_read(settings, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.grants.count; i++)
        strings_add_owned(environment,
                          string_format(FLAG_ALLOWLIST_ROOT "%s", list.grants.items[i]));
    for (size_t i = 0; i < list.blocked.count; i++)
        strings_add_owned(environment,
                          string_format(FLAG_ALLOWLIST_BLOCKED "%s", list.blocked.items[i]));

    int fd = embedded_open("runfleet-launcher", launcher_bytes(), true);
    if (fd < 0 && errno == EACCES)
        return error_set(err, ERR_USAGE,
                         "this host forbids programs in memory, and the launcher is one; set the "
                         "sysctl vm.memfd_noexec to 1 or 0");
    return fd < 0 ? error_errno(err, ERR_SYSTEM, "copy the launcher's program to memory") : fd;
}

int launcher_program_start(const struct settings *settings, const struct strings *arguments,
                           struct backend *backend, struct error *err)
{
    AUTO_STRINGS struct strings environment = { 0 };
    AUTO_CLOSE int fd = open_program(settings, &environment, err);
    return fd < 0 ? -1 : backend_start(fd, "launcher", arguments, environment.items, backend, err);
}

/* Names are looked up here, as the C library may load modules of its own to do so. */
static int add_peer_ids(const struct strings *users, struct strings *flags, struct error *err)
{
    if (users->count == 0)
        strings_add_owned(flags, string_format("--allow-peer=%u", geteuid()));
    for (size_t i = 0; i < users->count; i++) {
        const struct passwd *entry = getpwnam(users->items[i]);
        int64_t uid = entry ? entry->pw_uid : 0;
        if (!entry && (!text_to_integer(users->items[i], &uid) || uid < 0 || uid >= UINT32_MAX))
            return error_set(err, ERR_USAGE,
                             "--allow-peer: there is no user \"%s\"; give a name or a user id",
                             users->items[i]);
        strings_add_owned(flags, string_format("--allow-peer=%u", (uid_t)uid));
    }
    return 0;
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    AUTO_STRINGS struct strings environment = { 0 };
    AUTO_BUFFER struct buffer typed = { 0 };
    if (settings_require(settings, SETTING_LAUNCHER_SOCKET, err) < 0 ||
        settings_require(settings, SETTING_STATE_DIR, err) < 0 ||
        add_peer_ids(settings_list(settings, SETTING_ALLOW_PEER), &environment, err) < 0 ||
        file_read(AT_FDCWD, "/proc/self/cmdline", (size_t)sysconf(_SC_ARG_MAX), &typed, err) < 0)
        return -1;
    const enum setting_id *id = SETTINGS(SIDECAR_SETTINGS, SETTING_LOG_LEVEL, SETTING_LOG_FORMAT);
    for (; *id; id++)
        if (*id != SETTING_ALLOW_PEER)
            settings_add_flags(settings, *id, &environment);
    AUTO_STRINGS struct strings argv = { 0 };
    for (size_t at = 0; at < typed.size; at += strlen(typed.data + at) + 1)
        strings_add(&argv, typed.data + at);

    AUTO_CLOSE int fd = open_program(settings, &environment, err);
    if (fd < 0)
        return -1;
    fexecve(fd, argv.items, environment.items);
    return error_errno(err, ERR_SYSTEM, "start the launcher");
}

const struct command sidecar_command = {
    "sidecar",
    "",
    .summary = "Make sandboxes for the workers that connect to --launcher-socket, so that they "
               "need no privilege.",
    .settings = SETTINGS(SIDECAR_SETTINGS),
    .run = run,
};
