/* No entry of a parcel leaves the workspace or has a special mode, and each survives being sent. */
#include "shared/files/entry_stream.h"

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct entry *entry)
{
    char bytes[16 * KIB];
    AUTO_STREAM FILE *stream = memory_checked(fmemopen(bytes, sizeof bytes, "w+"));
    AUTO_ENTRY struct entry again = { 0 };
    entry_write(stream, entry);
    REQUIRE(fseek(stream, 0, SEEK_SET) == 0);
    REQUIRE(entry_read(stream, &again, &(struct error){ 0 }) == 1);
    REQUIRE(again.kind == entry->kind && again.mode == entry->mode && again.size == entry->size &&
            again.modified_ns == entry->modified_ns);
    REQUIRE(text_equal(again.path, entry->path) && text_equal(again.note, entry->note));
}

void fuzz(struct slice input)
{
    if (input.size == 0) /* fmemopen() may refuse that. */
        return;
    AUTO_STREAM FILE *in = memory_checked(fmemopen((void *)input.data, input.size, "r"));
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO_ENTRY struct entry entry = { 0 };
    struct error err = { 0 };
    while (fuzz_accepted(entry_stream_next(in, &entry, &err), &err, ERR_MALFORMED) &&
           entry.kind != ENTRY_END) {
        REQUIRE(fuzz_path_stays_inside(entry.path) ||
                (entry.kind == ENTRY_COPY && text_equal(entry.path, ".")));
        REQUIRE(entry.mode <= ENTRY_MODE_BITS && (entry.kind == ENTRY_FILE || entry.size == 0));
        require_round_trip(&entry);
        if (!fuzz_accepted(entry_stream_copy_content(in, &entry, nowhere, &err), &err,
                           ERR_MALFORMED))
            return;
    }
}
