#include "worker/sandbox/launcher_program.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/policy/allowlist.h"
#include "worker/sandbox/dispatcher.h"
#include "worker/sandbox/embedded.h"
#include "worker/sandbox/protocol.h"

EMBED_BUILT(launcher_bytes, "runfleet-launcher")

int launcher_program_open(void)
{
    return embedded_open("runfleet-launcher", launcher_bytes(), true);
}

/* Adds the settings to `environment`, and returns only if it fails. */
static int become_launcher(const struct settings *settings, struct strings *environment,
                           struct error *err)
{
    AUTO_BUFFER struct buffer line = { 0 };
    DONE(allowlist_done) struct allowlist list = { 0 };
    if (allowlist_read(settings, &list, err) < 0 ||
        file_read(AT_FDCWD, "/proc/self/cmdline", (size_t)sysconf(_SC_ARG_MAX), &line, err) < 0)
        return -1;
    AUTO_STRINGS struct strings argv = { 0 };
    for (size_t at = 0; at < line.size; at += strlen(line.data + at) + 1)
        strings_add(&argv, line.data + at);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (settings->accepted[id] && id != SETTING_ALLOW_PEER && id != SETTING_CONFIG)
            settings_add_flags(settings, id, environment);
    for (size_t i = 0; i < list.grants.count; i++)
        strings_add_owned(environment,
                          string_format(FLAG_ALLOWLIST_ROOT "%s", list.grants.items[i]));
    for (size_t i = 0; i < list.blocked.count; i++)
        strings_add_owned(environment,
                          string_format(FLAG_ALLOWLIST_BLOCKED "%s", list.blocked.items[i]));

    AUTO_CLOSE int fd = launcher_program_open();
    if (fd < 0 && errno == EACCES)
        return error_set(err, ERR_USAGE,
                         "this host forbids programs in memory, and the launcher is one; set the "
                         "sysctl vm.memfd_noexec to 1 or 0");
    if (fd >= 0)
        fexecve(fd, argv.items, environment->items);
    return error_errno(err, ERR_SYSTEM, "start the launcher");
}

static int run_launcher(const struct settings *settings, const struct strings *operands,
                        struct error *err)
{
    if (!dispatcher_has_worker())
        return error_set(err, ERR_USAGE,
                         "only a worker starts the launcher; `sidecar` runs it on its own");
    AUTO_STRINGS struct strings environment = { 0 };
    strings_add_owned(&environment, string_format(FLAG_STORE "%s", operands->items[0]));
    struct message refusal = { .type = MESSAGE_READY };
    become_launcher(settings, &environment, &refusal.ready);
    message_send(CONTROL_FD, &refusal);
    return EXIT_FAILED;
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

static int run_sidecar(const struct settings *settings, const struct strings *operands,
                       struct error *err)
{
    (void)operands;
    AUTO_STRINGS struct strings environment = { 0 };
    if (settings_require(settings, SETTING_LAUNCHER_SOCKET, err) < 0 ||
        settings_require(settings, SETTING_STATE_DIR, err) < 0 ||
        add_peer_ids(settings_list(settings, SETTING_ALLOW_PEER), &environment, err) < 0)
        return -1;
    return become_launcher(settings, &environment, err);
}

const struct command launcher_command = {
    "launcher",
    "TREES",
    .operands_least = 1,
    .operands_most = 1,
    .settings = SETTINGS(LAUNCHER_SETTINGS, SETTING_BACKEND, SETTING_ALLOW_UNTRUSTED_LOCAL),
    .run = run_launcher,
};

const struct command sidecar_command = {
    "sidecar",
    "",
    .summary = "Make sandboxes for the workers that connect to --launcher-socket, so that they "
               "need no privilege.",
    .settings =
        SETTINGS(SETTING_LAUNCHER_SOCKET, SETTING_ALLOW_PEER, SETTING_STATE_DIR, LAUNCHER_SETTINGS),
    .run = run_sidecar,
};
