#include "worker/files/receiver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/files/entry_stream.h"

#define CHUNK_BYTES (64 * KIB)

struct receiver {
    /* Not a pipe, which would not end while a backend kept a copy of its other end. */
    int socket_fd;
    pthread_t thread;
    bool is_receiving; /* While true, the thread owns the fields below. */

    int spool_fd;
    bool is_in_memory;
    int64_t bytes, limit_bytes;
    struct error failure;
};

static int move_to_memory(struct receiver *receiver)
{
    log_warning("cannot keep a run's files in the --state-dir: %s; they pass through memory",
                strerrordesc_np(errno));
    AUTO_CLOSE int fd = memfd_create("run-files", MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    for (int64_t done = 0; done < receiver->bytes; done += (int64_t)CHUNK_BYTES) {
        AUTO_BUFFER struct buffer chunk = { 0 };
        size_t left = (size_t)(receiver->bytes - done);
        size_t size = left < CHUNK_BYTES ? left : CHUNK_BYTES;
        if (fd_read_at(receiver->spool_fd, done, size, &chunk) < 0 ||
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

/* After a failure the thread keeps reading, so that the sandbox does not block. */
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

/* The thread still reads what was sent before the shutdown. */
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
        (struct receiver){ -1, .spool_fd = store_new_file(store), .limit_bytes = limit_bytes };
    int ends[2];
    if (receiver->spool_fd < 0)
        return error_errno(err, ERR_SYSTEM, "create a file in %s", store->path);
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

FILE *receiver_finish(struct receiver *receiver, struct error *err)
{
    stop(receiver);
    if (receiver->failure.code != ERR_NONE) {
        *err = receiver->failure;
        return NULL;
    }
    FILE *in =
        lseek(receiver->spool_fd, 0, SEEK_SET) < 0 ? NULL : stream_open(receiver->spool_fd, "r");
    if (!in)
        error_record(err, ERR_SYSTEM, errno, "read the run's files");
    return in;
}

int receiver_next(const struct receiver *receiver, FILE *in, struct entry *entry,
                  struct blob_store_item *ret_content, struct error *err)
{
    int status = entry_stream_next(in, entry, err);
    if (status <= 0 || entry->kind != ENTRY_FILE)
        return status;

    *ret_content = (struct blob_store_item){ .size = entry->size,
                                             .fd = receiver->spool_fd,
                                             .offset = ftello(in) };
    AUTO_HASHER struct hasher *hasher = hasher_new();
    char chunk[64 * KIB];
    for (size_t left = (size_t)entry->size, size; left > 0; left -= size) {
        size = fread(chunk, 1, left < sizeof chunk ? left : sizeof chunk, in);
        if (size == 0)
            return error_set(err, ERR_MALFORMED, "%.300s is cut short", entry->path);
        hasher_add(hasher, (struct slice){ chunk, size });
    }
    ret_content->digest = hasher_end(hasher);
    return 1;
}
