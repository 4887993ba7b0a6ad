#include "worker/files/receiver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "worker/files/spool.h"

#define CHUNK_BYTES (64 * KIB)

struct receiver {
    /* Not a pipe, which would not end while a backend kept a copy of its other end. */
    int socket_fd;
    pthread_t thread;
    bool is_receiving; /* The thread owns what follows. */

    int spool_fd;
    bool is_in_memory;
    int64_t bytes, limit_bytes;
    struct error failure;
};

static int move_to_memory(struct receiver *receiver)
{
    log_warning("cannot keep a run's files in the --state-dir: %s; they pass through memory",
                strerrordesc_np(errno));
    AUTO_CLOSE int fd = memfd_create("parcel", MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    for (int64_t done = 0; done < receiver->bytes; done += (int64_t)CHUNK_BYTES) {
        AUTO_BUFFER struct buffer chunk = { 0 };
        size_t left = (size_t)(receiver->bytes - done);
        if (fd_read_at(receiver->spool_fd, done, left < CHUNK_BYTES ? left : CHUNK_BYTES, &chunk) <
                0 ||
            fd_write_all(fd, buffer_slice(&chunk)) < 0)
            return -1;
    }
    fd_close(&receiver->spool_fd);
    receiver->spool_fd = fd_take(&fd);
    receiver->is_in_memory = true;
    return 0;
}

static int keep(struct receiver *receiver, struct slice chunk, struct error *err)
{
    if ((int64_t)chunk.size > receiver->limit_bytes - receiver->bytes)
        return error_set(err, ERR_SYSTEM, "the sandbox has sent more than its step may print");
    while (fd_write_all(receiver->spool_fd, chunk) < 0)
        if (receiver->is_in_memory || move_to_memory(receiver) < 0)
            return error_errno(err, ERR_SYSTEM, "keep the run's files");
    receiver->bytes += (int64_t)chunk.size;
    return 0;
}

/* After a failure it reads on, so that the sandbox can end. */
static void *receive(void *context)
{
    struct receiver *receiver = context;
    char chunk[CHUNK_BYTES];
    for (ssize_t size;
         (size = TEMP_FAILURE_RETRY(read(receiver->socket_fd, chunk, sizeof chunk))) > 0;)
        if (receiver->failure.code == ERR_NONE)
            keep(receiver, (struct slice){ chunk, (size_t)size }, &receiver->failure);
    return NULL;
}

/* What was sent before is still read. */
static void stop(struct receiver *receiver)
{
    if (!receiver->is_receiving)
        return;
    shutdown(receiver->socket_fd, SHUT_RD);
    pthread_join(receiver->thread, NULL);
    receiver->is_receiving = false;
    fd_close(&receiver->socket_fd);
}

void receiver_free(struct receiver *receiver)
{
    if (!receiver)
        return;
    stop(receiver);
    fd_close(&receiver->socket_fd);
    fd_close(&receiver->spool_fd);
    free(receiver);
}
DEFINE_AUTO(struct receiver *, receiver_free)

int receiver_open(const struct store *store, int64_t limit_bytes, struct receiver **ret_receiver,
                  int *ret_inlet_fd, struct error *err)
{
    AUTO(receiver_free) struct receiver *receiver = NEW(struct receiver);
    *receiver =
        (struct receiver){ -1, .spool_fd = spool_new(store, err), .limit_bytes = limit_bytes };
    int ends[2];
    if (receiver->spool_fd < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, ERR_SYSTEM, "make a socket for the run's files");
    receiver->socket_fd = ends[0];
    AUTO_CLOSE int inlet_fd = ends[1];
    if ((errno = pthread_create(&receiver->thread, NULL, receive, receiver)))
        return error_errno(err, ERR_SYSTEM, "start a thread for the run's files");
    receiver->is_receiving = true;
    *ret_inlet_fd = fd_take(&inlet_fd);
    *ret_receiver = TAKE(receiver);
    return 0;
}

int receiver_finish(struct receiver *receiver, struct error *err)
{
    stop(receiver);
    if (receiver->failure.code == ERR_NONE)
        return receiver->spool_fd;
    *err = receiver->failure;
    return -1;
}
