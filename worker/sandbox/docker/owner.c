#include "worker/sandbox/docker/owner.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

/* A guest ends when its helper does, and a living helper then removes its container at once. */
#define STOPPED_FOR_ORPHAN_MS MS_PER_HOUR
/* An engine keeps a volume that is in use, and a worker that misses its own makes it again. */
#define VOLUME_FOR_ORPHAN_MS (7 * MS_PER_DAY)
/* A busy engine may refuse a removal that it then allows. One that is silent is not asked again. */
#define REMOVALS_MAX 4
#define REMOVAL_PAUSE_MS 250
/* In /proc/PID/stat, counted from the state. */
#define START_FIELD 19

/* Gives "" for a zombie, and NULL if it cannot be seen. */
static char *start_of(int64_t pid)
{
    AUTO_FREE char *path = string_format("/proc/%d/stat", (int)pid);
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_STRINGS struct strings fields = { 0 };
    if (file_read(AT_FDCWD, path, 4 * KIB, &text, &(struct error){ 0 }) == 0 &&
        strrchr(buffer_text(&text), ')'))
        strings_add_split(&fields, strrchr(buffer_text(&text), ')') + 1, ' ');
    if (fields.count <= START_FIELD)
        return NULL;
    return string_copy(text_equal(fields.items[0], "Z") ? "" : fields.items[START_FIELD]);
}

char *owner_of_process(void)
{
    AUTO_BUFFER struct buffer boot = { 0 };
    AUTO_FREE char *start = start_of(getpid());
    struct stat space;
    if (!start || stat("/proc/self/ns/pid", &space) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot, &(struct error){ 0 }) <
            0)
        return string_copy(token_new().text);
    return string_format("%.36s/%ju/%d/%s", boot.data, (uintmax_t)space.st_ino, getpid(), start);
}

enum owner_state owner_judge(const char *own, const char *other)
{
    AUTO_STRINGS struct strings ours = { 0 };
    AUTO_STRINGS struct strings theirs = { 0 };
    strings_add_split(&ours, own, '/');
    strings_add_split(&theirs, other, '/');
    int64_t pid;
    if (ours.count != 4 || theirs.count != 4 || !text_equal(ours.items[0], theirs.items[0]) ||
        !text_equal(ours.items[1], theirs.items[1]) || !text_to_integer(theirs.items[2], &pid) ||
        pid <= 0 || pid > INT32_MAX)
        return text_equal(own, other) ? OWNER_ALIVE : OWNER_UNKNOWN;
    if (kill((pid_t)pid, 0) < 0 && errno == ESRCH)
        return OWNER_DEAD;
    AUTO_FREE char *start = start_of(pid);
    return !start || text_equal(start, theirs.items[3]) ? OWNER_ALIVE : OWNER_DEAD;
}

int owner_remove_container(const struct api *api, const char *id, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        AUTO_CALL struct call call = { .method = "DELETE" };
        if (api_call(api, &call, err, "/containers/%s?force=1&v=1", id) == 0 ||
            call.status == HTTP_NOT_FOUND)
            return 0;
        if (call.status == 0 || attempt == REMOVALS_MAX)
            return -1;
        poll(NULL, 0, attempt * REMOVAL_PAUSE_MS);
    }
}

static bool is_older(const struct json *time, int64_t age_ms)
{
    int64_t unix_ms;
    return json_string(time) && clock_parse(json_string(time), &unix_ms, NULL) &&
           clock_unix_ms() - unix_ms > age_ms;
}

static bool has_long_stopped(const struct api *api, const char *id)
{
    AUTO_CALL struct call call = { .method = "GET" };
    return api_call(api, &call, &(struct error){ 0 }, "/containers/%s/json", id) == 0 &&
           !json_is_true(json_at(call.answer, "/State/Running")) &&
           is_older(json_get(call.answer, "Created"), STOPPED_FOR_ORPHAN_MS) &&
           (text_equal(json_string(json_at(call.answer, "/State/Status")), "created") ||
            is_older(json_at(call.answer, "/State/FinishedAt"), STOPPED_FOR_ORPHAN_MS));
}

static enum owner_state judge_item(const struct json *item, const char *own, bool is_leaving)
{
    const char *owner = json_get_string(json_get(item, "Labels"), OWNER_LABEL);
    if (!owner || !*owner)
        return OWNER_ALIVE;
    return is_leaving && text_equal(owner, own) ? OWNER_DEAD : owner_judge(own, owner);
}

void owner_sweep(const struct api *api, const char *own, bool is_leaving)
{
    AUTO_FREE char *filter = api_escape("{\"label\":[\"" OWNER_LABEL "\"]}");
    AUTO_CALL struct call list = { .method = "GET" };
    struct error err;
    if (api_call(api, &list, &err, "/containers/json?all=1&filters=%s", filter) < 0) {
        log_warning("cannot look for containers that have lost their worker: %s", err.message);
        return;
    }
    JSON_FOR_EACH(container, list.answer) {
        const char *id = json_get_string(container, "Id");
        enum owner_state state = judge_item(container, own, is_leaving);
        if (!text_is_hex(id, DIGEST_DIGITS) || state == OWNER_ALIVE ||
            (state == OWNER_UNKNOWN && !has_long_stopped(api, id)))
            continue;
        if (owner_remove_container(api, id, &err) < 0)
            log_warning("cannot remove the container %.12s: %s", id, err.message);
        else
            log_info("removed the container %.12s, which had lost its run", id);
    }

    api_call(api, &list, &err, "/volumes?filters=%s", filter);
    JSON_FOR_EACH(volume, json_get(list.answer, "Volumes")) {
        enum owner_state state = judge_item(volume, own, is_leaving);
        if (!json_get_string(volume, "Name") || state == OWNER_ALIVE ||
            (state == OWNER_UNKNOWN &&
             !is_older(json_get(volume, "CreatedAt"), VOLUME_FOR_ORPHAN_MS)))
            continue;
        AUTO_FREE char *name = api_escape(json_get_string(volume, "Name"));
        AUTO_CALL struct call removal = { .method = "DELETE" };
        if (api_call(api, &removal, &err, "/volumes/%s", name) < 0)
            log_debug("the volume %s stays: %s", name, err.message); /* A kept container has it. */
    }
}
