#include "shared/record/secret_ref.h"

#include <ctype.h>
#include <string.h>

#define REF_BYTES_MAX 253

int secret_check_ref(const char *ref, struct error *err)
{
    size_t size = 0;
    bool starts_part = true;
    for (; ref[size]; size++) {
        bool is_plain = isalnum((unsigned char)ref[size]) || strchr("_-", ref[size]);
        if (!is_plain && (starts_part || !strchr("./", ref[size])))
            break;
        starts_part = ref[size] == '/';
    }
    if (ref[size] == '\0' && !starts_part && size <= REF_BYTES_MAX)
        return 0;
    return error_set(err, ERR_USAGE,
                     "\"%.80s\" cannot name a secret; use up to %d letters, digits and \"._-/\", "
                     "such as payments.key",
                     ref, REF_BYTES_MAX);
}

char *secret_marker(const char *ref)
{
    char *marker = string_copy(ref);
    for (char *at = marker; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    return marker;
}
