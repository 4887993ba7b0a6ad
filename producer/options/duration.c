#include "producer/options/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/format/json.h"

bool duration_parse(const char *text, double *ret_ms)
{
    static const char units[] = "smhd";
    static const int64_t unit_ms[] = { MS_PER_SECOND, 60 * MS_PER_SECOND, MS_PER_HOUR, MS_PER_DAY };
    size_t size = strlen(text);
    const char *unit = size > 0 ? strchr(units, text[size - 1]) : NULL;
    AUTO_FREE char *number = memory_copy(text, unit ? size - 1 : size);
    if (!json_is_number_text(number) || *number == '-')
        return false;
    *ret_ms = ceil(strtod(number, NULL) * (double)unit_ms[unit ? unit - units : 0]);
    return true;
}
