#include "worker/process/launch.h"

static void add_flag(struct strings *arguments, enum setting_id id, const char *value)
{
    strings_add_owned(arguments, string_format("--%s=%s", setting_table[id].name, value));
}

int launch_backend(const struct settings *settings, struct host *host, struct error *err)
{
    static const enum setting_id passed[] = { SETTING_STRICTNESS, SETTING_FIRST_UID,
                                              SETTING_LOG_LEVEL };
    AUTO_STRINGS struct strings arguments = { 0 };
    strings_add(&arguments, host->store.path);
    add_flag(&arguments, SETTING_PYTHON, host->python);
    for (size_t i = 0; i < ARRAY_LENGTH(passed); i++)
        add_flag(&arguments, passed[i], settings_text(settings, passed[i]));
    for (size_t i = 0; i < host->policies.count; i++) {
        const struct strings *grants = &host->policies.items[i].mounts;
        for (size_t j = 0; j < grants->count; j++)
            add_flag(&arguments, SETTING_ALLOW_MOUNT, grants->items[j]);
    }
    return backend_start(&arguments, &host->backend, err);
}
