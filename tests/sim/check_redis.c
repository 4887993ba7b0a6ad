#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "tests/sim/checks.h"
#include "tests/sim/redis.h"
#include "tests/sim/trace.h"

/* A workspace's head, as it was before the script in hand. */
struct head {
    struct digest listing;
    struct token owner;
    int64_t revision;
};

static struct map heads;  /* By key. */
static struct map makers; /* The attempt that has left each listing. */

static int64_t peek_integer(const char *key, const char *field)
{
    return strtoll(redis_peek(key, field), NULL, 10);
}

struct digest check_listing_made(struct attempt *attempt, const struct token *lease_owner)
{
    AUTO_FREE char *output = attempt_print(attempt);
    struct digest listing = digest_of(slice_of(output));
    attempt->lease_owner = *lease_owner;
    map_put(&makers, slice_of(listing.text), attempt);
    return listing;
}

static struct head read_head(const char *key)
{
    struct head head = { .revision = peek_integer(key, "revision") };
    digest_parse(redis_peek(key, "listing"), &head.listing);
    snprintf(head.owner.text, sizeof head.owner.text, "%s", redis_peek(key, "owner"));
    return head;
}

void check_before_script(const char *key)
{
    struct operation *operation = operation_of_receipt(key);
    if (operation) {
        operation->counted = peek_integer(key, "starts");
        if (text_equal(redis_peek(key, "state"), "started") &&
            peek_integer(key, "lease_until") <= unix_us_at(now_us()) / MILLISECONDS)
            operation->has_lapsed = true;
    } else if (text_after(key, FLEET ":workspace:")) {
        struct head *head = NEW(struct head);
        *head = read_head(key);
        free(map_put(&heads, slice_of(key), head));
    }
}

static void check_commit_of_workspace(const char *key)
{
    struct head *before = map_get(&heads, slice_of(key));
    const struct head after = read_head(key);
    if (text_equal(after.listing.text, before->listing.text))
        return;
    struct attempt *attempt = map_get(&makers, slice_of(after.listing.text));
    if (!attempt)
        fail("guarantee 8: %s has a listing that no run has left", key);
    const char *id = attempt->job->id;
    tally(TALLY_COMMITS);
    trace_detail("redis", "has the changes of %s as revision %d", id, (int)after.revision);

    AUTO_FREE char *receipt = string_format(FLEET ":receipt:%s", attempt->job->operation->key.text);
    if (!text_equal(attempt->lease_owner.text, before->owner.text))
        fail("guarantee 8: %s saves its changes without the workspace's lease", id);
    if (!text_equal(attempt->base.text, before->listing.text) ||
        after.revision != before->revision + 1)
        fail("guarantee 8: %s saves its changes over those of another run", id);
    if (!strstr(redis_peek(receipt, "result"), after.listing.text))
        fail("guarantee 8: %s saves its changes without its receipt", id);
    attempt->is_committed = true;
    *before = after;
}

static void note_receipt(struct operation *operation, const char *key)
{
    const char *state = redis_peek(key, "state");
    int64_t counted = peek_integer(key, "starts");
    operation->marks += counted > operation->counted && text_equal(state, "started");
    operation->counted = counted;
    if (text_equal(state, operation->state))
        return;
    snprintf(operation->state, sizeof operation->state, "%s", state);
    AUTO_BUFFER struct buffer ids = { 0 };
    LIST_FOR_EACH(job, &operation->jobs, struct job, in_operation)
        buffer_printf(&ids, " %s", job->id);
    trace_detail("redis", "has the receipt of%s as %s", ids.data, *state ? state : "absent");
}

void check_after_script(const char *key)
{
    struct operation *operation = operation_of_receipt(key);
    if (operation)
        note_receipt(operation, key);
    else if (text_after(key, FLEET ":workspace:"))
        check_commit_of_workspace(key);
}
