#include "shared/settings/command.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/base/version.h"
#include "shared/settings/password.h"

const enum setting_id command_common_settings[] = {
    SETTING_CONFIG, SETTING_LOG_LEVEL, SETTING_LOG_FORMAT,
    SETTING_HELP,   SETTING_VERSION,   SETTING_END,
};

/* A command line taken apart. Flags may stand anywhere, also before the command's name. */
struct line {
    struct strings words;
    struct strings flags;  /* Long names. */
    struct strings values; /* One for each flag. */
};

static void line_done(struct line *line)
{
    strings_done(&line->words);
    strings_done(&line->flags);
    strings_done(&line->values);
}

static int refuse_flag(const char *flag, const bool *accepted, struct error *err)
{
    struct suggestion suggestion = { .word = flag + strspn(flag, "-") };
    for (size_t id = SETTING_END + 1; id < SETTING_COUNT; id++)
        if (!accepted || accepted[id])
            suggestion_offer(&suggestion, setting_table[id].name);
    if (suggestion.best)
        return error_set(err, ERR_USAGE, "unknown option %s; did you mean --%s?", flag,
                         suggestion.best);
    return error_set(err, ERR_USAGE, "this command has no option %s; see --help", flag);
}

/* Settings that share a name agree on whether they take a value, so any of them will do. */
static const struct setting *find_flag(const char *flag)
{
    for (size_t id = SETTING_END + 1; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        if (flag[1] == '-' ? strcmp(setting->name, flag + 2) == 0 : setting->letter == flag[1])
            return setting;
    }
    return NULL;
}

/* Takes one flag and its value from the front of *argv. */
static int take_flag(char ***argv, struct line *line, struct error *err)
{
    const char *argument = *(*argv)++;
    bool is_long = argument[1] == '-';
    size_t size = is_long ? strcspn(argument, "=") : 2;
    AUTO_FREE char *flag = memory_copy(argument, size);
    const struct setting *setting = find_flag(flag);
    if (!setting)
        return refuse_flag(is_long ? flag : argument, NULL, err);

    const char *value = "true";
    if (argument[size] != '\0')
        value = argument + size + is_long;
    else if (setting->type != TYPE_SWITCH && (!**argv || text_after(**argv, "--")))
        return error_set(err, ERR_USAGE, "%s needs a value: %s %s", flag, flag,
                         setting->placeholder);
    else if (setting->type != TYPE_SWITCH)
        value = *(*argv)++;
    strings_add(&line->flags, setting->name);
    strings_add(&line->values, value);
    return 0;
}

static int split_line(char **argv, struct line *line, struct error *err)
{
    bool flags_ended = false;
    while (*argv) {
        if (flags_ended || (*argv)[0] != '-' || (*argv)[1] == '\0')
            strings_add(&line->words, *argv++);
        else if ((flags_ended = strcmp(*argv, "--") == 0))
            argv++;
        else if (take_flag(&argv, line, err) < 0)
            return -1;
    }
    return 0;
}

/* The command whose name the words start with. The words after its name are its operands. */
static const struct command *find_command(const struct program *program,
                                          const struct strings *words, struct strings *operands)
{
    for (const struct command *const *command = program->commands; *command; command++) {
        AUTO_STRINGS struct strings name = { 0 };
        strings_add_split(&name, (*command)->name, ' ');
        bool matches = name.count <= words->count && (name.count > 0 || words->count == 0);
        for (size_t i = 0; matches && i < name.count; i++)
            matches = strcmp(name.items[i], words->items[i]) == 0;
        if (!matches)
            continue;
        for (size_t i = name.count; i < words->count; i++)
            strings_add(operands, words->items[i]);
        return *command;
    }
    return NULL;
}

static int refuse_command(const struct program *program, const struct line *line, struct error *err)
{
    AUTO_FREE char *typed = strings_join(&line->words, " ");
    AUTO_FREE char *group = string_format("%s%s", typed, *typed ? " " : "");
    struct suggestion suggestion = { .word = typed };
    struct suggestion for_first = { .word = line->words.count > 0 ? line->words.items[0] : "" };
    for (const struct command *const *command = program->commands; *command; command++) {
        if (text_after((*command)->name, group)) {
            program_print_help(program, NULL, group);
            return strings_contain(&line->flags, "help") ? EXIT_OK : EXIT_USAGE;
        }
        if (*(*command)->name && (*command)->summary) {
            suggestion_offer(&suggestion, (*command)->name);
            suggestion_offer(&for_first, (*command)->name);
        }
    }
    const char *best = suggestion.best ? suggestion.best : for_first.best;
    if (best)
        return error_set(err, ERR_USAGE, "unknown command \"%s\"; did you mean \"%s\"?", typed,
                         best);
    return error_set(err, ERR_USAGE, "unknown command \"%s\"; --help lists them", typed);
}

static int read_flags(const struct command *command, const struct line *line,
                      struct settings *settings, struct error *err)
{
    for (const enum setting_id *id = command_common_settings; *id; id++)
        settings->accepted[*id] = true;
    for (const enum setting_id *id = command->settings; id && *id; id++)
        settings->accepted[*id] = true;

    for (size_t i = 0; i < line->flags.count; i++) {
        AUTO_FREE char *flag = string_format("--%s", line->flags.items[i]);
        enum setting_id id = SETTING_END;
        while (id < SETTING_COUNT &&
               !(settings->accepted[id] && strcmp(setting_table[id].name, flag + 2) == 0))
            id++;
        if (id == SETTING_COUNT)
            return refuse_flag(flag, settings->accepted, err);
        if (settings_add(settings, id, line->values.items[i], flag, err) < 0)
            return -1;
    }
    return 0;
}

/* Runs the hidden commands that describe the program itself, if `words` name one. */
static bool describe_program(const struct program *program, const struct strings *words)
{
    const char *name = words->count == 1 ? words->items[0] : NULL;
    if (text_equal(name, "man-page"))
        program_print_manual(program);
    else if (text_equal(name, "bash-completion"))
        program_print_completion(program);
    else
        return false;
    return true;
}

static int dispatch(const struct program *program, char **argv, struct error *err)
{
    DONE(line_done) struct line line = { 0 };
    if (split_line(argv, &line, err) < 0)
        return -1;
    if (strings_contain(&line.flags, "version")) {
        printf("%s %s\n", program->name, RUNFLEET_VERSION);
        return EXIT_OK;
    }
    if (describe_program(program, &line.words))
        return EXIT_OK;

    AUTO_STRINGS struct strings operands = { 0 };
    const struct command *command = find_command(program, &line.words, &operands);
    if (!command)
        return refuse_command(program, &line, err);
    if (strings_contain(&line.flags, "help")) {
        program_print_help(program, command, "");
        return EXIT_OK;
    }
    if (operands.count > command->operands_most)
        return error_set(err, ERR_USAGE, "unexpected argument \"%s\"; see %s %s --help",
                         operands.items[command->operands_most], program->name, command->name);
    if (operands.count < command->operands_least)
        return error_set(err, ERR_USAGE, "usage: %s %s %s", program->name, command->name,
                         command->operands);

    DONE(settings_done) struct settings settings = { 0 };
    if (read_flags(command, &line, &settings, err) < 0 || settings_complete(&settings, err) < 0)
        return -1;
    int level = text_choice(settings_text(&settings, SETTING_LOG_LEVEL), log_level_names);
    log_set_level((enum log_level)level);
    log_use_json(text_equal(settings_text(&settings, SETTING_LOG_FORMAT), "json"));
    return command->run(&settings, &operands, err);
}

int output_finish(struct error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_errno(err, ERR_SYSTEM, "write the output");
    return 0;
}

int program_run(const struct program *program, int argc, char **argv)
{
    fd_fill_standard();
    struct error err;
    int status = dispatch(program, argv + (argc > 0), &err);
    if (status >= 0 && output_finish(&err) < 0)
        status = -1;
    if (status >= 0)
        return status;
    password_hide_in_urls(err.message);
    log_error("%s", err.message);
    return (int)error_exit_status(&err);
}
