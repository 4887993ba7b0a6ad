/* The launcher's program. It parses no file, so that root needs no parser: launcher_program.h says
 * how the worker's program passes on the settings that it has read. */
#include <string.h>
#include <unistd.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/launcher/launcher.h"
#include "worker/sandbox/launcher/reader.h"
#include "worker/sandbox/launcher/sidecar.h"
#include "worker/sandbox/launcher_program.h"
#include "worker/sandbox/reader_protocol.h"

static int read_flag(const char *flag, struct launcher_options *options, struct error *err)
{
    if (text_after(flag, FLAG_STORE)) {
        options->trees_path = text_after(flag, FLAG_STORE);
        return 0;
    }
    bool is_root = text_after(flag, FLAG_ALLOWLIST_ROOT);
    if (is_root || text_after(flag, FLAG_ALLOWLIST_BLOCKED)) {
        struct allowlist *list = &options->allowlist;
        strings_add(is_root ? &list->grants : &list->blocked, strchr(flag, '=') + 1);
        return 0;
    }
    const enum setting_id *id = SETTINGS(
        LAUNCHER_SETTINGS, SETTING_LAUNCHER_SOCKET, SETTING_ALLOW_PEER, SETTING_STATE_DIR,
        SETTING_BACKEND, SETTING_LOG_LEVEL, SETTING_LOG_FORMAT, SETTING_ALLOW_UNTRUSTED_LOCAL);
    for (; *id; id++) {
        AUTO_FREE char *start = string_format("--%s=", setting_table[*id].name);
        if (text_after(flag, start))
            return settings_add(&options->settings, *id, text_after(flag, start), start, err);
    }
    return error_set(err, ERR_USAGE, "only runfleet-worker starts the launcher");
}

static int run(struct launcher_options *options, struct error *err)
{
    const struct settings *settings = &options->settings;
    for (char **flag = environ; *flag; flag++)
        if (read_flag(*flag, options, err) < 0)
            return -1;
    if (!settings_text(settings, SETTING_LOG_LEVEL))
        return error_set(err, ERR_USAGE, "only runfleet-worker starts the launcher");

    int level = text_choice(settings_text(settings, SETTING_LOG_LEVEL), log_level_names);
    log_set_level((enum log_level)level);
    log_use_json(text_equal(settings_text(settings, SETTING_LOG_FORMAT), "json"));
    return options->trees_path ? launcher_main(options, err) : sidecar_main(options, err);
}

int main(void)
{
    static struct launcher_options options;
    struct error err;
    if (text_equal(environ[0], FLAG_READER))
        return reader_main();
    if (run(&options, &err) == 0)
        return EXIT_OK;
    log_error("%s", err.message);
    return (int)error_exit_status(&err);
}
