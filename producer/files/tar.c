#include "producer/files/tar.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"

#define BLOCK_BYTES 512
#define NUMBER_MOST INT64_C(077777777777)

struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8], kind, target[100];
    char magic[6], version[2], unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK_BYTES, "a header is one block");

static const char zeros[2 * BLOCK_BYTES];

struct slice tar_padding(int64_t size)
{
    return (struct slice){ zeros, (size_t)-size % BLOCK_BYTES };
}

struct slice tar_end(void)
{
    return (struct slice){ zeros, sizeof zeros };
}

static void set_number(char *field, size_t size, int64_t value)
{
    for (size_t i = size - 1; i-- > 0; value /= 8)
        field[i] = (char)('0' + value % 8);
}

static void add_block(struct buffer *out, char kind, const struct entry *entry, int64_t seconds)
{
    struct header header = { .kind = kind, .magic = "ustar", .version = { '0', '0' } };
    memcpy(header.name, entry->path, strnlen(entry->path, sizeof header.name));
    if (entry->kind == ENTRY_LINK)
        memcpy(header.target, entry->note, strnlen(entry->note, sizeof header.target));
    set_number(header.mode, sizeof header.mode, entry->mode);
    set_number(header.uid, sizeof header.uid, 0);
    set_number(header.gid, sizeof header.gid, 0);
    set_number(header.size, sizeof header.size, entry->size > NUMBER_MOST ? 0 : entry->size);
    set_number(header.modified, sizeof header.modified,
               seconds > NUMBER_MOST ? NUMBER_MOST : seconds);

    int64_t sum = (int64_t)sizeof header.checksum * ' ';
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    set_number(header.checksum, sizeof header.checksum, sum);
    buffer_add(out, &header, sizeof header);
}

/* A record starts with its own length, and that number's digits count too. */
static void add_record(struct buffer *out, const char *key, const char *value)
{
    size_t rest = strlen(key) + strlen(value) + strlen(" =\n");
    size_t size = rest + 1;
    while (size != rest + (size_t)snprintf(NULL, 0, "%zu", size))
        size++;
    buffer_printf(out, "%zu %s=%s\n", size, key, value);
}

static bool fits_header(const char *name)
{
    size_t size = 0;
    while (name[size] && (unsigned char)name[size] < 0x80)
        size++;
    return !name[size] && size < sizeof((struct header *)NULL)->name;
}

void tar_add_header(struct buffer *out, const struct entry *entry, int64_t modified_seconds)
{
    const char *target = entry->kind == ENTRY_LINK ? entry->note : "";
    AUTO_FREE char *size = string_format("%" PRId64, entry->size);
    AUTO_BUFFER struct buffer records = { 0 };
    if (!utf8_is_valid(slice_of(entry->path)) || !utf8_is_valid(slice_of(target)))
        add_record(&records, "hdrcharset", "BINARY");
    if (!fits_header(entry->path))
        add_record(&records, "path", entry->path);
    if (!fits_header(target))
        add_record(&records, "linkpath", target);
    if (entry->size > NUMBER_MOST)
        add_record(&records, "size", size);
    if (records.size > 0) {
        const struct entry extension = { ENTRY_FILE, 0644, (int64_t)records.size, .path = "pax" };
        add_block(out, 'x', &extension, modified_seconds);
        buffer_add_slice(out, buffer_slice(&records));
        buffer_add_slice(out, tar_padding(extension.size));
    }
    static const char kinds[] = { [ENTRY_FILE] = '0', [ENTRY_LINK] = '2', [ENTRY_FOLDER] = '5' };
    add_block(out, kinds[entry->kind], entry, modified_seconds);
}
