/* No member of an archive leaves its folder or passes the limits. */
#include "shared/format/archive.h"

#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

static const struct archive_limits limits = { .bytes = 256 * KIB, .entries = 64 };

static int visit(const struct archive_member *member, void *context, struct error *err)
{
    (void)err;
    struct archive_limits *used = context;
    REQUIRE(fuzz_path_stays_inside(member->path) && utf8_is_valid(slice_of(member->path)));
    REQUIRE(member->kind == MEMBER_FILE || !member->executable);
    REQUIRE(member->kind != MEMBER_LINK ||
            (member->content.size > 0 && utf8_is_valid(member->content)));

    used->bytes += member->kind == MEMBER_FILE ? member->content.size : 0;
    used->entries++;
    REQUIRE(used->bytes <= limits.bytes && used->entries <= limits.entries);
    return 0;
}

void fuzz(struct slice input)
{
    struct archive_limits used = { 0 };
    struct error err = { 0 };
    fuzz_accepted(archive_unpack(input, &limits, visit, &used, &err), &err, ERR_MALFORMED);
}
