#include "worker/core/notes.h"

static struct json *describe(struct ticket *ticket)
{
    if (!*ticket->fingerprint.text)
        ticket->fingerprint = fingerprint_of(ticket->record);
    struct json *entry = json_new_array();
    json_append(entry, json_new_integer(ticket->record->offset));
    json_append(entry, json_new_string(ticket->fingerprint.text));
    json_append(entry, json_new_integer(ticket->past.attempts));
    return entry;
}

struct json *notes_write(struct partition *partition)
{
    const struct handover *handover = &partition->handover;
    int64_t end = handover->is_confirmed ? handover_end(handover) : partition->noteworthy_end;

    AUTO_JSON struct json *notes = json_new_object();
    json_put_integer(notes, "base", partition_commit_offset(partition));
    json_put_integer(notes, "end", end);
    struct json *open = json_add(notes, "open", json_new_array());
    LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished) {
        if (ticket->record->offset >= end)
            break;
        json_append(open, describe(ticket));
    }
    /* What the last owner noted of records that have not come yet still holds. */
    for (const struct json *entry = handover->is_confirmed ? handover->next_open : NULL; entry;
         entry = json_next(entry))
        json_append(open, json_copy(entry));
    return json_first(open) ? TAKE(notes) : NULL;
}
