#include "worker/process/reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/process/draft.h"
#include "worker/sandbox/embedded.h"
#include "worker/sandbox/launcher_program.h"
#include "worker/sandbox/packet.h"
#include "worker/sandbox/reader_protocol.h"

/* The settings travel as NUL-ended rows: a setting's number, one of these letters, and a value.
 * Both ends are the same program, so they number the settings alike. */
enum row_kind {
    ROW_ACCEPTED = 'a',
    ROW_FLAG = 'f',
    ROW_VARIABLE = 'v',
};

static void add_row(struct buffer *rows, enum setting_id id, enum row_kind kind, const char *value)
{
    buffer_printf(rows, "%d%c%s", id, kind, value);
    buffer_add_char(rows, '\0');
}

/* An empty value stands for a list that is given and has no item. */
static int save_settings(const struct settings *settings)
{
    AUTO_BUFFER struct buffer rows = { 0 };
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        enum row_kind kind = settings->by_flag[id] ? ROW_FLAG : ROW_VARIABLE;
        if (settings->accepted[id])
            add_row(&rows, id, ROW_ACCEPTED, "");
        if (!settings->given[id] || settings->by_file[id])
            continue;
        add_row(&rows, id, kind, "");
        for (size_t i = 0; i < settings->values[id].count; i++)
            add_row(&rows, id, kind, settings->values[id].items[i]);
    }
    return embedded_open("settings", buffer_slice(&rows), false);
}

static int load_settings(struct settings *settings, struct error *err)
{
    AUTO_BUFFER struct buffer rows = { 0 };
    if (fd_read_from_start(READER_SETTINGS_FD, SIZE_MAX / 2, &rows) < 0)
        return error_set(err, ERR_USAGE, "only a worker starts this; send the worker SIGHUP");
    for (size_t at = 0; at < rows.size; at += strlen(rows.data + at) + 1) {
        char *kind = NULL;
        unsigned long id = strtoul(rows.data + at, &kind, 10);
        if (id >= SETTING_COUNT || !*kind)
            return error_set(err, ERR_USAGE, "only a worker starts this; send the worker SIGHUP");
        settings->accepted[id] = true;
        settings->given[id] = *kind != ROW_ACCEPTED;
        settings->by_flag[id] = *kind == ROW_FLAG;
        if (kind[1])
            strings_add(&settings->values[id], kind + 1);
    }
    return 0;
}

int reader_start(const struct settings *settings, const struct backend *backend,
                 struct reader *reader, struct error *err)
{
    if (backend->is_sidecar && geteuid() != 0)
        return 0;
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (backend_make_pair(&ours, &theirs, err) < 0)
        return -1;
    AUTO_CLOSE int grants_fd = backend->is_sidecar ? open("/dev/null", O_WRONLY | O_CLOEXEC)
                                                   : fcntl(backend->grants_fd, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int settings_fd = save_settings(settings);
    AUTO_CLOSE int program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int own_program_fd = launcher_program_open();

    const int fds[] = { theirs, grants_fd, settings_fd, program_fd, own_program_fd };
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", READER_OWN_PROGRAM_FD);
    const struct child child = { path, (char *[]){ READER_PROCESS_NAME, NULL },
                                 (char *[]){ FLAG_READER, NULL }, fds, ARRAY_LENGTH(fds) };
    if (backend_spawn(&child, &reader->pid) < 0)
        return error_errno(err, ERR_SYSTEM, "start the process that reads the config for reloads");
    reader->fd = fd_take(&ours);
    return 0;
}

static int read_here(const struct settings *settings, int *ret_fd, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("snapshot", MFD_CLOEXEC);
    DONE(grants_done) struct grants grants = { 0 };
    if (fd < 0 || draft_record(settings, fd, &grants) < 0)
        return error_errno(err, ERR_SYSTEM, "keep a copy of the config in memory");
    *ret_fd = fd_take(&fd);
    return 0;
}

int reader_ask(const struct reader *reader, const struct settings *settings, int *ret_fd,
               struct error *err)
{
    if (reader->pid <= 0)
        return read_here(settings, ret_fd, err);
    char answer = 0;
    AUTO_CLOSE int fd = -1;
    if (packet_send(reader->fd, slice_of("?"), NULL, 0) < 0 ||
        packet_receive(reader->fd, &answer, 1, &fd, &(size_t){ 1 }) <= 0)
        return error_set(err, ERR_SYSTEM,
                         "the process " READER_PROCESS_NAME " has ended; restart the worker");
    if (answer != READER_HAS_READ)
        return error_set(err, ERR_SYSTEM,
                         "the config could not be read within %d s, or the host is short of "
                         "memory or processes; try again",
                         READ_CONFIG_MS_MAX / 1000);
    *ret_fd = fd_take(&fd);
    return 0;
}

void reader_interrupt(const struct reader *reader)
{
    if (reader->pid > 0)
        shutdown(reader->fd, SHUT_RDWR);
}

void reader_done(struct reader *reader)
{
    if (reader->pid <= 0)
        return;
    fd_close(&reader->fd);
    TEMP_FAILURE_RETRY(waitpid(reader->pid, NULL, 0));
    reader->pid = 0;
}

static int read_config(const struct settings *own, const struct strings *operands,
                       struct error *err)
{
    (void)own, (void)operands;
    DONE(settings_done) struct settings fixed = { 0 };
    DONE(grants_done) struct grants grants = { 0 };
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, ERR_SYSTEM, "shield the process");
    if (load_settings(&fixed, err) < 0)
        return -1;
    if (draft_record(&fixed, READER_WORKER_FD, &grants) < 0)
        return error_errno(err, ERR_SYSTEM, "keep a copy of the config in memory");
    AUTO_BUFFER struct buffer pack = grants_pack(&grants);
    if (fd_write_all(READER_GRANTS_FD, buffer_slice(&pack)) < 0)
        return error_errno(err, ERR_SYSTEM, "keep a copy of the grants in memory");
    return EXIT_OK;
}

const struct command read_config_command = { READ_CONFIG_COMMAND, "", .run = read_config };
