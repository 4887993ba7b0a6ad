/* A program as a table of commands: picks one from the command line, and runs it. */
#pragma once

#include "shared/settings/settings.h"

#define SETTINGS(...) ((const enum setting_id[]){ __VA_ARGS__, SETTING_END })
#define KAFKA_SETTINGS SETTING_BROKERS, SETTING_FLEET, SETTING_KAFKA_PROPERTY, SETTING_KAFKA_CONFIG

struct command {
    const char *name;     /* One or two words; "" is what the program does when it is given none. */
    const char *operands; /* As the usage line shows them. */
    size_t operands_least, operands_most;
    const char *summary; /* NULL hides the command. */
    const enum setting_id *settings;
    /* Returns an exit status, or -1 for the caller to report `err`. */
    int (*run)(const struct settings *settings, const struct strings *operands, struct error *err);
};

struct program {
    const char *name;
    const char *summary;
    const struct command *const *commands; /* Ended by NULL. */
};

/* Returns the exit status. */
int program_run(const struct program *program, int argc, char **argv);

/* Prints the help of `command`, or if that is NULL lists those whose names start with `group`. */
void program_print_help(const struct program *program, const struct command *command,
                        const char *group);

/* The settings that every command takes. */
extern const enum setting_id command_common_settings[];
