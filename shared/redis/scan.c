#include "shared/redis/scan.h"

#include <stdlib.h>

#include "shared/base/text.h"

/* Callers ask about a page's names all at once, and each answer may be a whole result. */
#define PAGE_NAMES "64"

static int read_page(const struct redis_scan *scan, struct redis_reply *ret_page, struct error *err)
{
    const char *cursor = scan->cursor ? scan->cursor : "0";
    if (scan->set)
        return redis_call(scan->redis, REDIS_WORDS("SSCAN", scan->set, cursor, "COUNT", PAGE_NAMES),
                          ret_page, err);
    return redis_call(scan->redis,
                      REDIS_WORDS("SCAN", cursor, "MATCH", scan->pattern, "COUNT", PAGE_NAMES),
                      ret_page, err);
}

int redis_scan_next(struct redis_scan *scan, struct error *err)
{
    if (text_equal(scan->cursor, "0"))
        return 0;
    DONE(redis_reply_done) struct redis_reply page = { 0 };
    if (read_page(scan, &page, err) < 0)
        return -1;

    free(scan->cursor);
    scan->cursor = string_copy(redis_reply_text(&page, 0));
    strings_done(&scan->names);
    for (size_t i = 1; i < page.count; i++)
        if (!map_put(&scan->seen, buffer_slice(&page.items[i]), scan))
            strings_add(&scan->names, redis_reply_text(&page, i));
    return 1;
}

void redis_scan_done(struct redis_scan *scan)
{
    strings_done(&scan->names);
    free(TAKE(scan->cursor));
    map_done(&scan->seen);
}
