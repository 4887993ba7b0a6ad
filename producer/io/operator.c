#include "producer/io/operator.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/text.h"
#include "shared/record/control.h"

char *operator_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    const struct passwd *user = getpwuid(getuid());
    return user ? string_format("%.64s@%s", user->pw_name, host)
                : string_format("%u@%s", getuid(), host);
}

int operator_check_reason(const struct settings *settings, bool is_needed, struct error *err)
{
    const char *reason = settings_text(settings, SETTING_REASON);
    if (is_needed && (!reason || text_is_blank(reason)))
        return error_set(err, ERR_USAGE, "say why with --reason TEXT; it goes on the audit trail");
    if (reason && strlen(reason) > REASON_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--reason has %zu bytes and the limit is %d; shorten it",
                         strlen(reason), REASON_BYTES_MAX);
    return 0;
}
