/* The launcher's program. It parses no file, so that root needs no parser: launcher_program.h says
 * how the worker's program passes on the settings that it has read. */
#include <string.h>
#include <unistd.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/launcher/launcher.h"
#include "worker/sandbox/launcher/sidecar.h"
#include "worker/sandbox/launcher_program.h"

static int read_flag(const char *flag, struct launcher_options *options, struct error *err)
{
    bool is_root = text_after(flag, FLAG_ALLOWLIST_ROOT);
    if (is_root || text_after(flag, FLAG_ALLOWLIST_BLOCKED)) {
        struct allowlist *list = &options->allowlist;
        strings_add(is_root ? &list->grants : &list->blocked, strchr(flag, '=') + 1);
        return 0;
    }
    const enum setting_id *id = SETTINGS(SIDECAR_SETTINGS, SETTING_BACKEND, SETTING_LOG_LEVEL,
                                         SETTING_LOG_FORMAT, SETTING_ALLOW_UNTRUSTED_LOCAL);
    for (; *id; id++) {
        AUTO_FREE char *start = string_format("--%s=", setting_table[*id].name);
        if (text_after(flag, start))
            return settings_add(&options->settings, *id, text_after(flag, start), start, err);
    }
    return error_set(err, ERR_USAGE, "only runfleet-worker starts the launcher");
}

static int read_flags(char **flags, struct launcher_options *options, struct error *err)
{
    for (; *flags; flags++)
        if (read_flag(*flags, options, err) < 0)
            return -1;
    return 0;
}

static int run(int argc, char **argv, struct launcher_options *options, struct error *err)
{
    const struct settings *settings = &options->settings;
    if (read_flags(environ, options, err) < 0)
        return -1;
    bool is_sidecar = settings_text(settings, SETTING_LAUNCHER_SOCKET);
    if (!is_sidecar && (argc < 3 || !dispatcher_has_worker()))
        return error_set(err, ERR_USAGE, "only runfleet-worker starts the launcher");
    if (!is_sidecar && read_flags(argv + 3, options, err) < 0)
        return -1;

    int level = text_choice(settings_text(settings, SETTING_LOG_LEVEL), log_level_names);
    log_set_level((enum log_level)level);
    log_use_json(text_equal(settings_text(settings, SETTING_LOG_FORMAT), "json"));
    return is_sidecar ? sidecar_main(options, err) : launcher_main(options, argv[2], err);
}

int main(int argc, char **argv)
{
    static struct launcher_options options;
    struct error err;
    if (run(argc, argv, &options, &err) == 0)
        return EXIT_OK;
    log_error("%s", err.message);
    return (int)error_exit_status(&err);
}
