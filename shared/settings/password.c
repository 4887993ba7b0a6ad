#include "shared/settings/password.h"

#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

int password_read(const char *path, char **ret_password, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (file_read(AT_FDCWD, path, PASSWORD_BYTES_MAX, &text, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    if (strlen(buffer_text(&text)) != text.size)
        return error_set(err, ERR_USAGE, "%s holds NUL bytes; save it as UTF-8", path);

    const char *line = utf8_skip_mark(buffer_slice(&text)).data;
    size_t size = strcspn(line, "\r\n");
    if (size == 0 || line[size + strspn(line + size, "\r\n")] != '\0')
        return error_set(err, ERR_USAGE, "%s must hold the password alone, on its first line",
                         path);
    *ret_password = memory_copy(line, size);
    return 0;
}
