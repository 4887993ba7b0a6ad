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
/* Fails if anything that was printed did not reach standard output. program_run() ends with it. */
int output_finish(struct error *err);

/* Prints the help of `command`, or if that is NULL lists those whose names start with `group`. */
void program_print_help(const struct program *program, const struct command *command,
                        const char *group);

/* Print a page in the man macros, and a script that makes bash complete the program's commands,
 * options and their values. Every program has them as its hidden commands `man-page` and
 * `bash-completion`. */
void program_print_manual(const struct program *program);
void program_print_completion(const struct program *program);

/* As --help and the man page show a setting: "-b, --brokers HOST:PORT,...", and what it does, with
 * its choices and its default. The caller frees both. */
char *setting_term(const struct setting *setting);
char *setting_description(const struct setting *setting);
/* What both say of flags, variables and the file. */
extern const char settings_precedence[];

/* The settings that every command takes. */
extern const enum setting_id command_common_settings[];
