#include "shared/settings/password.h"

#include <string.h>

#include "shared/base/encoding.h"
#include "shared/base/text.h"

int password_read(const char *path, char **ret_password, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (text_file_read(path, PASSWORD_BYTES_MAX, &text, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }

    const char *line = buffer_text(&text);
    size_t size = strcspn(line, "\r\n");
    if (size == 0 || line[size + strspn(line + size, "\r\n")] != '\0')
        return error_set(err, ERR_USAGE, "%s must hold the password alone, on its first line",
                         path);
    *ret_password = memory_copy(line, size);
    return 0;
}

void password_hide_in_urls(char *text)
{
    while ((text = strstr(text, "://"))) {
        text += strlen("://");
        size_t size = strcspn(text, " ");
        char *colon = memchr(text, ':', size);
        char *at = memrchr(text, '@', size);
        if (colon && at && at > colon + 1) {
            colon[1] = '*';
            memmove(colon + 2, at, strlen(at) + 1);
        }
    }
}
