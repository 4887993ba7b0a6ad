/* --help, from the tables of commands and settings. */
#include <stdio.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/settings/command.h"

#define HELP_COLUMN 34
#define HELP_WIDTH 100

const char settings_precedence[] =
    "A setting such as --log-level is also the variable RUNFLEET_LOG_LEVEL and the key\n"
    "log_level of the --config file, in that order of precedence.";

static void print_row(const char *term, const char *text)
{
    AUTO_STRINGS struct strings words = { 0 };
    strings_add_split(&words, text, ' ');
    int column = printf("  %-*s", HELP_COLUMN - 2, term);
    for (size_t i = 0; i < words.count; i++) {
        if (column + 1 + (int)strlen(words.items[i]) > HELP_WIDTH)
            column = printf("\n%*s", HELP_COLUMN, "") - 1;
        column += printf(" %s", words.items[i]);
    }
    putchar('\n');
}

char *setting_term(const struct setting *setting)
{
    AUTO_BUFFER struct buffer term = { 0 };
    if (setting->letter)
        buffer_printf(&term, "-%c, ", setting->letter);
    buffer_printf(&term, "--%s", setting->name);
    if (setting->placeholder)
        buffer_printf(&term, " %s%s", setting->placeholder,
                      setting->type == TYPE_WORDS ? ",..." : "");
    return buffer_take_text(&term);
}

char *setting_description(const struct setting *setting)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, setting->help);
    if (setting->choices) {
        AUTO_FREE char *choices = text_list_choices(setting->choices);
        buffer_printf(&text, ": %s", choices);
    }
    if (setting->fallback)
        buffer_printf(&text, " (default %s)", setting->fallback);
    if (setting->type == TYPE_REPEATED)
        buffer_add_text(&text, " (repeatable)");
    return buffer_take_text(&text);
}

static void print_setting(const struct setting *setting)
{
    AUTO_FREE char *term = setting_term(setting);
    AUTO_FREE char *description = setting_description(setting);
    print_row(term, description);
}

static void print_commands(const struct program *program, const char *group)
{
    puts("\nCommands:");
    for (const struct command *const *each = program->commands; *each; each++) {
        const struct command *command = *each;
        if (!command->summary || !*command->name || !text_after(command->name, group))
            continue;
        AUTO_FREE char *term = string_format("%s %s", command->name, command->operands);
        print_row(term, command->summary);
    }
}

void program_print_help(const struct program *program, const struct command *command,
                        const char *group)
{
    if (!command) {
        printf("usage: %s %sCOMMAND [OPTIONS]\n\n%s\n", program->name, group, program->summary);
        print_commands(program, group);
        printf("\nEach command has its own --help. %s --version shows the version.\n",
               program->name);
        return;
    }

    printf("usage: %s%s%s%s%s [OPTIONS]\n\n%s\n", program->name, *command->name ? " " : "",
           command->name, *command->operands ? " " : "", command->operands,
           command->summary ? command->summary : "For the program's own use.");
    if (!*command->name)
        print_commands(program, "");
    puts("\nOptions:");
    for (const enum setting_id *id = command->settings; id && *id; id++)
        print_setting(&setting_table[*id]);
    for (const enum setting_id *id = command_common_settings; *id; id++)
        print_setting(&setting_table[*id]);
    printf("\n%s\n", settings_precedence);
}
