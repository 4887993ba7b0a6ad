#include "producer/commands/commands.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
        &submit_command,        &unit_validate_command,
        &unit_digest_command,   &audit_replay_command,
        &audit_verify_command,  &keygen_command,
        &topics_create_command, NULL,
    };
    const struct program program = {
        .name = "runfleet",
        .summary =
            "Sends requests to a fleet of workers, and looks after its units and its audit trail.",
        .commands = commands,
    };
    return program_run(&program, argc, argv);
}
