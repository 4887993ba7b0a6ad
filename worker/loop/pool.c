#include "worker/loop/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "shared/base/file.h"

struct pool {
    struct loop *loop;
    struct watch wake;
    pthread_t *threads;
    size_t thread_count;

    pthread_mutex_t lock; /* Guards what follows. */
    pthread_cond_t changed;
    struct list waiting;
    struct list finished;
    bool closing;
};

static void *serve(void *argument)
{
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct chore *chore = LIST_POP(&pool->waiting, struct chore, link);
        if (!chore) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        chore->work(chore);
        pthread_mutex_lock(&pool->lock);
        list_append(&pool->finished, &chore->link);
        eventfd_write(pool->wake.fd, 1);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void collect(struct watch *watch)
{
    struct pool *pool = CONTAINER_OF(watch, struct pool, wake);
    eventfd_t count;
    eventfd_read(watch->fd, &count);
    pthread_mutex_lock(&pool->lock);
    for (struct chore *chore; (chore = LIST_POP(&pool->finished, struct chore, link));)
        loop_post(pool->loop, chore->done);
    pthread_mutex_unlock(&pool->lock);
}

DEFINE_AUTO(struct pool *, pool_free)

int pool_new(struct loop *loop, size_t threads, struct pool **ret_pool, struct error *err)
{
    AUTO(pool_free) struct pool *pool = NEW(struct pool);
    *pool = (struct pool){
        .loop = loop,
        .threads = memory_zeroed(threads, sizeof(pthread_t)),
        .wake = { collect, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (pool->wake.fd < 0)
        return error_errno(err, ERR_SYSTEM, "make an eventfd");
    loop_watch(loop, &pool->wake, EPOLLIN);
    for (; pool->thread_count < threads; pool->thread_count++)
        if ((errno = pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool)))
            return error_errno(err, ERR_SYSTEM, "start a thread");
    *ret_pool = TAKE(pool);
    return 0;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    fd_close(&pool->wake.fd);
    free(pool->threads);
    free(pool);
}

void pool_submit(struct pool *pool, struct chore *chore)
{
    pthread_mutex_lock(&pool->lock);
    list_append(&pool->waiting, &chore->link);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}
