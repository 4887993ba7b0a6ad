#include "worker/files/screening.h"

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "worker/files/compressed.h"

#define PIECE_BYTES (4 * MIB)
#define DECOMPRESSED_BYTES_MAX (1024 * MIB) /* Of all of a run's files together. */
/* The least that a stream counts for, as even an empty one takes time. */
#define STREAM_COUNTS_BYTES KIB

struct screening screening_new(const struct secrets *secrets, const struct listing *before)
{
    struct screening screening = { secrets, .before = before };
    for (size_t i = 0; secrets->count > 0 && i < before->count; i++)
        if (before->entries[i].kind == ENTRY_FILE)
            map_put(&screening.stored, slice_of(before->entries[i].note), &before->entries[i]);
    return screening;
}

void screening_done(struct screening *screening)
{
    map_done(&screening->stored);
}

/* Each piece is read with the start of the next, so that a secret lies whole in one of them. */
static int search_content(const struct secrets *secrets, const struct entry *entry,
                          const struct blob_store_item *content, struct error *err)
{
    size_t most = PIECE_BYTES + secrets_reach(secrets);
    for (int64_t at = 0; at < content->size; at += (int64_t)PIECE_BYTES) {
        AUTO_BUFFER struct buffer piece = { 0 };
        size_t left = (size_t)(content->size - at);
        if (fd_read_at(content->fd, content->offset + at, left < most ? left : most, &piece) < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
        if (secrets_are_in(secrets, buffer_slice(&piece)))
            return 1;
    }
    return 0;
}

struct compressed_search {
    struct screening *screening;
    struct buffer piece;
    bool has_found;
};

/* A short value would turn up by chance in the history of most repositories. */
static void search_piece(struct compressed_search *search)
{
    search->has_found = secrets_are_in_from_size(search->screening->secrets,
                                                 buffer_slice(&search->piece), SECRET_SHORT_BYTES);
}

static bool take_decompressed(struct slice bytes, void *context)
{
    struct compressed_search *search = context;
    buffer_add_slice(&search->piece, bytes);
    if (search->piece.size >= PIECE_BYTES + secrets_reach(search->screening->secrets)) {
        search_piece(search);
        buffer_drop_front(&search->piece, PIECE_BYTES);
    }
    search->screening->decompressed_bytes +=
        bytes.size > STREAM_COUNTS_BYTES ? bytes.size : STREAM_COUNTS_BYTES;
    return !search->has_found && search->screening->decompressed_bytes < DECOMPRESSED_BYTES_MAX;
}

static int search_compressed(struct screening *screening, const struct entry *entry,
                             const struct blob_store_item *content, struct error *err)
{
    struct compressed_search search = { .screening = screening };
    const struct file_range range = { content->fd, content->offset,
                                      content->offset + content->size };
    int status = compressed_read(entry->path, range, take_decompressed, &search) < 0
                     ? error_errno(err, ERR_SYSTEM, "read %.300s", entry->path)
                     : 0;
    if (!search.has_found)
        search_piece(&search);
    buffer_done(&search.piece);
    return status < 0 ? -1 : search.has_found;
}

int screening_finds_secret(struct screening *screening, const struct entry *entry,
                           const struct blob_store_item *content, struct error *err)
{
    const struct secrets *secrets = screening->secrets;
    if (secrets->count == 0 || entry->kind == ENTRY_KEPT)
        return 0;
    const struct entry *old = listing_find(screening->before, entry->path);
    if (!old && secrets_are_in(secrets, slice_of(entry->path)))
        return 1;
    if (entry->kind == ENTRY_LINK)
        return !(old && text_equal(old->note, entry->note)) &&
               secrets_are_in(secrets, slice_of(entry->note));
    if (entry->kind != ENTRY_FILE || map_get(&screening->stored, slice_of(content->digest.text)))
        return 0;
    int found = search_content(secrets, entry, content, err);
    return found != 0 ? found : search_compressed(screening, entry, content, err);
}
