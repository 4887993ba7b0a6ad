#include "producer/repository/child.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define COMPLAINT_BYTES_MAX 400

void child_inherit(struct strings *environment, const char *names)
{
    AUTO_STRINGS struct strings list = { 0 };
    strings_add_split(&list, names, ' ');
    for (size_t i = 0; i < list.count; i++) {
        const char *value = getenv(list.items[i]);
        if (value)
            strings_set_variable(environment, list.items[i], value);
    }
}

static int spawn(const struct child *child, const int streams[3], pid_t *ret_pid)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&files, streams[fd], fd);
    char **environment = child->environment->items ? child->environment->items : (char *[]){ NULL };
    errno =
        posix_spawnp(ret_pid, child->argv->items[0], &files, NULL, child->argv->items, environment);
    posix_spawn_file_actions_destroy(&files);
    return errno == 0 ? 0 : -1;
}

static int complain(const char *program, int errors_fd, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (lseek(errors_fd, 0, SEEK_SET) == 0)
        fd_read_some(errors_fd, COMPLAINT_BYTES_MAX, &text);
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, buffer_text(&text), '\n');
    AUTO_FREE char *complaint = strings_join(&lines, " ");
    return error_set(err, ERR_SYSTEM, "%s failed: %s", program, complaint);
}

int child_run(const struct child *child, struct buffer *ret_output, struct error *err)
{
    const char *program = child->argv->items[0];
    int ends[2] = { -1, -1 };
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    if (input < 0 || errors < 0 || fd_write_all(input, child->input) < 0 ||
        lseek(input, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, ERR_SYSTEM, "make the streams for %s", program);

    AUTO_CLOSE int ours = ends[0];
    pid_t pid = 0;
    int status = spawn(child, (int[]){ input, ends[1], errors }, &pid);
    fd_close(&ends[1]);
    if (status < 0)
        return error_errno(err, ERR_SYSTEM, "run %s, which must be installed", program);

    AUTO_BUFFER struct buffer output = { 0 };
    bool is_whole = fd_read_all(ours, child->output_limit, &output) == 0;
    fd_close(&ours); /* A program that has more to say ends on SIGPIPE. */
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!is_whole)
        return error_set(err, ERR_SYSTEM, "%s gave more than the limit of %zu bytes", program,
                         child->output_limit);
    if (status != 0)
        return complain(program, errors, err);
    if (ret_output)
        *ret_output = buffer_take(&output);
    return 0;
}
