#include "producer/options/fleet_flags.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "producer/output/progress_bar.h"
#include "shared/base/log.h"

/* USER@HOST, as this machine has them. */
static const char *find_operator_name(void)
{
    static char name[64 + sizeof "@" + HOST_NAME_MAX];
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    const struct passwd *user = getpwuid(getuid());
    if (user)
        snprintf(name, sizeof name, "%.64s@%s", user->pw_name, host);
    else
        snprintf(name, sizeof name, "%u@%s", getuid(), host);
    return name;
}

static int read_kafka_options(const struct fleet *fleet, struct kafka_options *options,
                              struct error *err)
{
    return kafka_options_for_command(fleet->context, options, err);
}

static int read_redis_address(const struct fleet *fleet, enum redis_role role,
                              struct redis_address *address, struct error *err)
{
    enum setting_id id = role == REDIS_FOR_BLOBS ? SETTING_BLOB_REDIS_URL : SETTING_REDIS_URL;
    return redis_address_read(fleet->context, id, address, err);
}

/* Without --audit-key, a command that signs a unit seals its audit record with the same key. */
static int load_audit_key(const struct fleet *fleet, struct key **ret_key, struct error *err)
{
    const struct settings *settings = fleet->context;
    enum setting_id id = !fleet->has_audit_key && settings->accepted[SETTING_SIGNING_KEY]
                             ? SETTING_SIGNING_KEY
                             : SETTING_AUDIT_KEY;
    if (settings_require(settings, id, err) < 0) {
        error_append(err, ". It seals this command's audit record");
        return -1;
    }
    return key_load_private(settings_text(settings, id), ret_key, err);
}

static void log_notice(const struct fleet *fleet, enum notice_level level, const char *message)
{
    (void)fleet;
    static const enum log_level levels[] = {
        [NOTICE_DEBUG] = LOG_LEVEL_DEBUG,
        [NOTICE_INFO] = LOG_LEVEL_INFO,
        [NOTICE_WARNING] = LOG_LEVEL_WARNING,
        [NOTICE_ERROR] = LOG_LEVEL_ERROR,
    };
    log_line(levels[level], "%s", message);
}

static void draw_progress(const struct fleet *fleet, const struct progress *progress)
{
    (void)fleet;
    if (progress)
        progress_bar_draw(progress);
    else
        progress_bar_erase();
}

struct fleet fleet_from_flags(const struct settings *settings)
{
    bool has_redis = settings_text(settings, SETTING_REDIS_URL);
    return (struct fleet){
        .name = settings_text(settings, SETTING_FLEET),
        .operator_name = find_operator_name(),
        .has_redis = has_redis,
        .has_blob_redis = has_redis || settings_text(settings, SETTING_BLOB_REDIS_URL),
        .has_audit_key = settings_text(settings, SETTING_AUDIT_KEY) != NULL,
        .read_kafka_options = read_kafka_options,
        .read_redis_address = read_redis_address,
        .load_audit_key = load_audit_key,
        .on_notice = log_notice,
        .on_progress = progress_bar_is_possible() ? draw_progress : NULL,
        .context = (void *)settings, /* The callbacks only read them. */
    };
}
