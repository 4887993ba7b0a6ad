#include <signal.h>

#include "worker/doctor/doctor.h"
#include "worker/process/host.h"
#include "worker/sandbox/docker/helper.h"
#include "worker/sandbox/launcher_program.h"

int main(int argc, char **argv)
{
    const struct program program = {
        .name = "runfleet-worker",
        .summary = "Runs requests from Kafka in sandboxes.",
        .commands = (const struct command *const[]){ &serve_command, &once_command, &doctor_command,
                                                     &sidecar_command, &launcher_command,
                                                     &docker_command, &read_config_command, NULL },
    };
    /* SIGHUP ends no command. A serving worker reads it once it has started, and reloads. */
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    sigprocmask(SIG_BLOCK, &hangup, NULL);
    return program_run(&program, argc, argv);
}
