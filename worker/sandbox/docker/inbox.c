#include "worker/sandbox/docker/inbox.h"

#include <poll.h>
#include <signal.h>

#include "shared/base/log.h"
#include "worker/sandbox/launcher/network.h"

static void deny(struct inbox *inbox, const struct strings *ranges)
{
    struct error err;
    strings_done(&inbox->denied);
    strings_add_all(&inbox->denied, ranges);
    if (inbox->netns && network_deny(inbox->netns, ranges, &err) < 0) {
        log_error("%s, so its container is removed", err.message);
        inbox->is_gone = true;
    }
}

static bool take_message(struct inbox *inbox, int timeout_ms)
{
    struct pollfd event = { inbox->socket_fd, POLLIN, 0 };
    if (inbox->is_gone || inbox->is_closed || poll(&event, 1, timeout_ms) <= 0)
        return false;

    AUTO_MESSAGE struct message message = { 0 };
    bool has_step = inbox->spawn.fd_count > 0;
    int64_t type = message_receive(inbox->socket_fd, &message) > 0 ? message.type : -1;
    if (type == MESSAGE_SPAWN && !has_step) {
        inbox->spawn = message;
        message = (struct message){ 0 };
    } else if (type == MESSAGE_SIGNAL && has_step) {
        inbox->signals |= UINT64_C(1) << (message.signal - 1);
        inbox->is_killed |= message.signal == SIGKILL;
    } else if (type == MESSAGE_RESIZE && has_step) {
        inbox->window = message.resize;
    } else if (type == MESSAGE_DENY) {
        deny(inbox, &message.deny);
    } else if (type == MESSAGE_CLOSE) {
        inbox->is_closed = true;
    } else if (type != MESSAGE_SIGNAL && type != MESSAGE_RESIZE) {
        inbox->is_gone = true;
    }
    return true;
}

void inbox_read(struct inbox *inbox, int timeout_ms)
{
    take_message(inbox, timeout_ms);
}

bool inbox_is_wanted(void *context)
{
    struct inbox *inbox = context;
    while (take_message(inbox, 0))
        continue;
    return !inbox->is_killed && !inbox->is_closed && !inbox->is_gone;
}

int inbox_pause(struct inbox *inbox, int timeout_ms, struct error *err)
{
    take_message(inbox, timeout_ms);
    return inbox_is_wanted(inbox)
               ? 0
               : error_set(err, ERR_CANCELLED, "the run was stopped before it began");
}

void inbox_end_step(struct inbox *inbox)
{
    message_done(&inbox->spawn);
    inbox->spawn = (struct message){ 0 };
    inbox->signals = 0;
    inbox->window.rows = 0;
    inbox->is_killed = false;
}
