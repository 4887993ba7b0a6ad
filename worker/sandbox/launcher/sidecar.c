#include "worker/sandbox/launcher/sidecar.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/address.h"

#define BACKLOG 64
/* Not the worker's folder, which it could swap for a link while a root tree is built on it. */
#define STAGING_PATH "/tmp"

struct sidecar {
    const struct launcher_options *options;
    char *state_path; /* Holds no link. */
    struct sockaddr_un address;
    int listen_fd;
    int signals_fd;
};

static void sidecar_done(struct sidecar *sidecar)
{
    free(TAKE(sidecar->state_path));
    fd_close(&sidecar->listen_fd);
    fd_close(&sidecar->signals_fd);
}

static int read_settings(struct sidecar *sidecar, struct error *err)
{
    const struct settings *settings = &sidecar->options->settings;
    const char *state_dir = settings_text(settings, SETTING_STATE_DIR);
    sidecar->state_path = realpath(state_dir, NULL);
    if (!sidecar->state_path)
        return error_errno(err, ERR_USAGE,
                           "find the --state-dir %s, which must be the folder that workers use",
                           state_dir);
    return address_of_socket(settings_text(settings, SETTING_LAUNCHER_SOCKET), &sidecar->address,
                             err);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    AUTO_CLOSE int fd = address_connect(address);
    return fd < 0 && errno == ECONNREFUSED;
}

/* Anybody may connect, so that whoever is refused learns why. */
static int start_listening(struct sidecar *sidecar, struct error *err)
{
    const struct sockaddr_un *address = &sidecar->address;
    sigset_t heeded;
    sigemptyset(&heeded);
    sigaddset(&heeded, SIGTERM);
    sigaddset(&heeded, SIGINT);
    sigaddset(&heeded, SIGHUP);
    sidecar->signals_fd = signalfd(-1, &heeded, SFD_CLOEXEC);
    sidecar->listen_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sidecar->signals_fd < 0 || sidecar->listen_fd < 0)
        return error_errno(err, ERR_SYSTEM, "make a socket");

    if (is_abandoned(address))
        unlink(address->sun_path);
    mode_t mask = umask(0111);
    int status = bind(sidecar->listen_fd, (const struct sockaddr *)address, sizeof *address);
    umask(mask);
    if (status < 0 && errno == EADDRINUSE)
        return error_set(err, ERR_USAGE,
                         "another sidecar listens on %s, or a file is there; choose another "
                         "--launcher-socket",
                         address->sun_path);
    if (status < 0 || listen(sidecar->listen_fd, BACKLOG) < 0)
        return error_errno(err, ERR_USAGE, "listen on --launcher-socket %s", address->sun_path);
    return 0;
}

static int find_trees(const struct sidecar *sidecar, const struct hello *hello, uid_t peer,
                      char **ret_path, struct error *err)
{
    AUTO_FREE char *path = path_join(sidecar->state_path, hello->store);
    struct stat status;
    if (!scratch_is_name(hello->store) || lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != peer)
        return error_set(err, ERR_USAGE,
                         "the sidecar finds no folder of this worker in %s; give both the same "
                         "folder as --state-dir",
                         sidecar->state_path);
    *ret_path = TAKE(path);
    return 0;
}

static int check_python(const struct launcher *launcher, const struct hello *hello,
                        struct error *err)
{
    if (text_equal(hello->python, launcher->python))
        return 0;
    return error_set(err, ERR_USAGE,
                     "the sidecar shows runs %s, and the worker names %.200s; give both the same "
                     "--python",
                     launcher->python, hello->python);
}

static int serve_worker(const struct sidecar *sidecar, uid_t peer)
{
    AUTO_MESSAGE struct message message = { 0 };
    if (message_receive(CONTROL_FD, &message) <= 0 || message.type != MESSAGE_HELLO)
        return EXIT_FAILED;

    const struct hello *hello = &message.hello;
    AUTO_FREE char *trees_path = NULL;
    DONE(launcher_done) struct launcher launcher;
    struct message refusal = { .type = MESSAGE_READY };
    if (launcher_init(&launcher, sidecar->options, &refusal.ready) < 0 ||
        find_trees(sidecar, hello, peer, &trees_path, &refusal.ready) < 0 ||
        check_python(&launcher, hello, &refusal.ready) < 0) {
        log_warning("%s", refusal.ready.message);
        message_send(CONTROL_FD, &refusal);
        return EXIT_FAILED;
    }

    launcher.trees_path = trees_path;
    launcher.staging_path = STAGING_PATH;
    strings_add_all(&launcher.denied, &hello->denied);
    if (hello->strictness > launcher.requirements.strictness)
        launcher.requirements.strictness = (enum strictness)hello->strictness;
    log_info("serving a worker of user %u", peer);
    launcher_serve(&launcher);
    return EXIT_OK;
}

static void start_launcher(struct sidecar *sidecar, int socket_fd, uid_t peer)
{
    if (!dispatcher_fork("a launcher"))
        return;
    fd_close(&sidecar->listen_fd);
    fd_close(&sidecar->signals_fd);
    if (dup2(socket_fd, CONTROL_FD) < 0 || close_range(CONTROL_FD + 1, ~0U, 0) < 0)
        _exit(EXIT_FAILED);
    _exit(serve_worker(sidecar, peer));
}

/* Nothing that a peer sends is read before it is known. */
static void admit(struct sidecar *sidecar)
{
    uid_t peer;
    AUTO_CLOSE int fd = accept4(sidecar->listen_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 || address_peer(fd, &peer) < 0)
        return;

    AUTO_FREE char *number = string_format("%u", peer);
    struct message greeting = { .type = MESSAGE_READY };
    bool is_allowed =
        strings_contain(settings_list(&sidecar->options->settings, SETTING_ALLOW_PEER), number);
    if (!is_allowed) {
        error_record(&greeting.ready, ERR_USAGE, 0,
                     "the sidecar does not serve user %u; start it with --allow-peer %u", peer,
                     peer);
        log_warning("%s", greeting.ready.message);
    }
    if (message_send(fd, &greeting) == 0 && is_allowed)
        start_launcher(sidecar, fd, peer);
}

static bool is_asked_to_stop(const struct sidecar *sidecar)
{
    struct signalfd_siginfo signal;
    if (read(sidecar->signals_fd, &signal, sizeof signal) <= 0 || signal.ssi_signo != SIGHUP)
        return true;
    log_warning("a sidecar does not reload; its settings and grants change only with a restart");
    return false;
}

int sidecar_main(const struct launcher_options *options, struct error *err)
{
    DONE(sidecar_done) struct sidecar sidecar = { options, .listen_fd = -1, .signals_fd = -1 };
    dispatcher_reset_process(LAUNCHER_PROCESS_NAME);
    if (read_settings(&sidecar, err) < 0 || launcher_check(options, err) < 0 ||
        start_listening(&sidecar, err) < 0)
        return -1;

    log_info("listening on %s", sidecar.address.sun_path);
    struct pollfd events[] = { { sidecar.signals_fd, POLLIN, 0 },
                               { sidecar.listen_fd, POLLIN, 0 } };
    while (!events[0].revents || !is_asked_to_stop(&sidecar))
        if (poll(events, ARRAY_LENGTH(events), -1) > 0 && events[1].revents)
            admit(&sidecar);

    /* A supervisor signals both at once, and the workers' drain needs their launchers. */
    unlink(sidecar.address.sun_path);
    fd_close(&sidecar.listen_fd);
    log_info("ending once every worker has left");
    dispatcher_await_children();
    return 0;
}
