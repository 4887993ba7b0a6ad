#include "worker/sandbox/docker/worker_link.h"

#include <poll.h>
#include <signal.h>

#include "shared/base/log.h"
#include "worker/sandbox/network/network.h"

static void deny(struct worker_link *worker, const struct strings *ranges)
{
    struct error err;
    strings_done(&worker->denied);
    strings_add_all(&worker->denied, ranges);
    if (worker->netns && network_deny(worker->netns, ranges, &err) < 0) {
        log_error("%s, so its container is removed", err.message);
        worker->is_gone = true;
    }
}

bool worker_link_read(struct worker_link *worker, int timeout_ms)
{
    struct pollfd event = { worker->socket_fd, POLLIN, 0 };
    if (worker->is_gone || worker->is_closed || poll(&event, 1, timeout_ms) <= 0)
        return false;

    AUTO_MESSAGE struct message message = { 0 };
    bool has_step = worker->spawn.fd_count > 0;
    int64_t type = message_receive(worker->socket_fd, &message) > 0 ? message.type : -1;
    if (type == MESSAGE_SPAWN && !has_step) {
        worker->spawn = message;
        message = (struct message){ 0 };
    } else if (type == MESSAGE_SIGNAL && has_step) {
        worker->signals |= UINT64_C(1) << (message.signal - 1);
        worker->is_killed |= message.signal == SIGKILL;
    } else if (type == MESSAGE_RESIZE && has_step) {
        worker->window = message.resize;
    } else if (type == MESSAGE_MEASURE) {
        worker->wants_measure = has_step;
        worker->measure_precedes_call = message.precedes_call;
    } else if (type == MESSAGE_JOIN && worker->takes_joins && worker->join.fd_count == 0) {
        worker->join = message;
        message = (struct message){ 0 };
    } else if (type == MESSAGE_DENY) {
        deny(worker, &message.deny);
    } else if (type == MESSAGE_CLOSE) {
        worker->is_closed = true;
    } else if (type != MESSAGE_SIGNAL && type != MESSAGE_RESIZE) {
        worker->is_gone = true;
    }
    return true;
}

bool worker_link_is_wanted(void *context)
{
    struct worker_link *worker = context;
    while (worker_link_read(worker, 0))
        continue;
    return !worker->is_killed && !worker->is_closed && !worker->is_gone;
}

int worker_link_pause(struct worker_link *worker, int timeout_ms, struct error *err)
{
    worker_link_read(worker, timeout_ms);
    return worker_link_is_wanted(worker)
               ? 0
               : error_set(err, ERR_CANCELLED, "the run was stopped before it began");
}

void worker_link_end_step(struct worker_link *worker)
{
    message_done(&worker->spawn);
    worker->spawn = (struct message){ 0 };
    worker->signals = 0;
    worker->wants_measure = false;
    worker->window.rows = 0;
    worker->is_killed = false;
}
