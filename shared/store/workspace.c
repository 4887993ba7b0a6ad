#include "shared/store/workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/policy/policy.h"
#include "shared/redis/scan.h"

EMBED_TEXT(workspace_script, "shared/store/workspace.lua");

const char *const workspace_state_names[] = { "absent", "live", "expired", NULL };

/* The places in the script's answer. */
enum place {
    AT_WORD,
    AT_STATE,
    AT_TENANT,
    AT_NAME,
    AT_REVISION,
    AT_LISTING,
    AT_PENDING,
    AT_BYTES,
    AT_ENTRIES,
    AT_CREATED,
    AT_USED,
    AT_EXPIRES,
    AT_IN_USE,
    AT_PINNED,
    AT_SANDBOX,
};

void workspace_done(struct workspace *workspace)
{
    free(workspace->tenant);
    free(workspace->name);
    *workspace = (struct workspace){ 0 };
}

void workspace_read(const struct redis_reply *reply, struct workspace *workspace)
{
    workspace_done(workspace);
    int state = text_choice(redis_reply_text(reply, AT_STATE), workspace_state_names);
    *workspace = (struct workspace){
        .state = state < 0 ? WORKSPACE_ABSENT : (enum workspace_state)state,
        .tenant = string_copy(redis_reply_text(reply, AT_TENANT)),
        .name = string_copy(redis_reply_text(reply, AT_NAME)),
        .revision = redis_reply_integer(reply, AT_REVISION),
        .bytes = redis_reply_integer(reply, AT_BYTES),
        .entries = redis_reply_integer(reply, AT_ENTRIES),
        .created_ms = redis_reply_integer(reply, AT_CREATED),
        .used_ms = redis_reply_integer(reply, AT_USED),
        .expires_ms = redis_reply_integer(reply, AT_EXPIRES),
        .is_in_use = redis_reply_integer(reply, AT_IN_USE) != 0,
        .is_pinned = redis_reply_integer(reply, AT_PINNED) != 0,
    };
    digest_parse(redis_reply_text(reply, AT_LISTING), &workspace->listing);
    digest_parse(redis_reply_text(reply, AT_PENDING), &workspace->pending);
    const char *sandbox = redis_reply_text(reply, AT_SANDBOX);
    snprintf(workspace->sandbox.text, sizeof workspace->sandbox.text, "%s", sandbox ? sandbox : "");
}

struct action {
    const char *name, *tenant, *workspace;
    int64_t ttl_ms;
    const char *owner, *argument;
};

static int call(const struct workspaces *all, const char *key, struct action action,
                struct redis_reply *ret_reply, struct error *err)
{
    AUTO_FREE char *index = workspace_index_key(all->fleet);
    if (redis_call(all->redis,
                   REDIS_COMMAND(slice_of("EVAL"), slice_of(workspace_script), slice_of("2"),
                                 slice_of(key), slice_of(index), slice_of(action.name),
                                 slice_of(action.tenant), slice_of(action.workspace),
                                 slice_of(text_of_integer(action.ttl_ms).text),
                                 slice_of(action.owner), slice_of(action.argument)),
                   ret_reply, err) < 0)
        return -1;
    if (text_equal(redis_reply_text(ret_reply, AT_WORD), "later_release"))
        return error_set(err, ERR_NOT_SUPPORTED, "%.400s is of a later release; upgrade this one",
                         key);
    return 0;
}

/* Gives whether the workspace is new. */
static int change(const struct workspaces *all, struct action action, struct workspace *workspace,
                  struct error *err)
{
    AUTO_FREE char *key = workspace_key(all->fleet, action.tenant, action.workspace);
    AUTO_FREE char *usual_ttl = string_format("%" PRId64, WORKSPACE_HOURS * MS_PER_HOUR);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    action.argument = usual_ttl;
    if (call(all, key, action, &reply, err) < 0)
        return -1;
    workspace_read(&reply, workspace);
    return text_equal(redis_reply_text(&reply, AT_WORD), "created");
}

int workspace_find(const struct workspaces *all, const char *tenant, const char *name,
                   struct workspace *workspace, struct error *err)
{
    return change(all, (struct action){ "find", tenant, .workspace = name }, workspace, err);
}

int workspace_create(const struct workspaces *all, const char *tenant, const char *name,
                     int64_t ttl_ms, bool *ret_is_new, struct workspace *workspace,
                     struct error *err)
{
    int status =
        change(all, (struct action){ "create", tenant, name, .ttl_ms = ttl_ms }, workspace, err);
    *ret_is_new = status > 0;
    return status < 0 ? -1 : 0;
}

int workspace_touch(const struct workspaces *all, const char *tenant, const char *name,
                    int64_t ttl_ms, struct workspace *workspace, struct error *err)
{
    return change(all, (struct action){ "touch", tenant, name, .ttl_ms = ttl_ms }, workspace, err);
}

int workspace_delete(const struct workspaces *all, const char *tenant, const char *name,
                     struct workspace *workspace, struct error *err)
{
    return change(all, (struct action){ "delete", tenant, .workspace = name }, workspace, err);
}

int workspace_announce(const struct workspaces *all, const char *key, const char *owner,
                       const struct digest *listing, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(all, key, (struct action){ "announce", .owner = owner, .argument = listing->text },
             &reply, err) < 0)
        return -1;
    return text_equal(redis_reply_text(&reply, AT_WORD), "yours")
               ? 0
               : error_set(err, ERR_WORKSPACE_CONFLICT, "the lease on the workspace is lost");
}

int workspaces_visit(const struct workspaces *all, workspace_visitor *visit, void *context,
                     struct error *err)
{
    AUTO_FREE char *index = workspace_index_key(all->fleet);
    DONE(redis_scan_done) struct redis_scan scan = { all->redis, .set = index };
    int status;
    while ((status = redis_scan_next(&scan, err)) > 0) {
        for (size_t i = 0; i < scan.names.count; i++) {
            DONE(redis_reply_done) struct redis_reply reply = { 0 };
            DONE(workspace_done) struct workspace workspace = { 0 };
            if (call(all, scan.names.items[i], (struct action){ .name = "find" }, &reply, err) < 0)
                return -1;
            workspace_read(&reply, &workspace);
            if (workspace.state != WORKSPACE_ABSENT && visit(&workspace, context, err) < 0)
                return -1;
        }
    }
    return status;
}
