#include "worker/core/load.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"

void load_init(struct load *load)
{
    load->fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    load->cores = load->fd < 0 ? 0 : sysconf(_SC_NPROCESSORS_ONLN);
}

void load_done(struct load *load)
{
    if (load->cores != 0)
        fd_close(&load->fd);
}

/* "0.20 0.18 0.12 RUNNABLE/80 11206" */
static int64_t count_runnable(const char *text)
{
    const char *space = memrchr(text, ' ', strcspn(text, "/"));
    return space && strchr(space, '/') ? strtoll(space, NULL, 10) : 0;
}

bool load_has_queue(struct load *load, int64_t now_ms)
{
    char text[128] = "";
    if (now_ms >= load->queued_until_ms && load->cores > 0 &&
        pread(load->fd, text, sizeof text - 1, 0) > 0 && count_runnable(text) - 1 > load->cores)
        load->queued_until_ms = now_ms + LOAD_MEMORY_MS;
    return now_ms < load->queued_until_ms;
}
