#include "producer/commands/commands.h"

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {
#define X(name) &name##_command,
        COMMANDS(X)
#undef X
            NULL,
    };
    const struct program program = {
        .name = "runfleet",
        .summary =
            "Sends requests to a fleet of workers, and looks after its units and its audit trail.",
        .commands = commands,
    };
    return program_run(&program, argc, argv);
}
