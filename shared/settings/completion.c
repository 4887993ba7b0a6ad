/* Completion for bash: the tables of commands and settings as two arrays, and completion.bash,
 * which reads them and says what they hold. */
#include <stdio.h>
#include <string.h>

#include "shared/base/embed.h"
#include "shared/settings/command.h"

EMBED_TEXT(completion_script, "shared/settings/completion.bash");

/* `placeholder` is as the usage line or --help shows it. */
static const char *kind_of_path(const char *placeholder)
{
    if (strstr(placeholder, "FILE") || strstr(placeholder, "PATH") || strstr(placeholder, "EXPORT"))
        return "@file";
    return strstr(placeholder, "DIR") ? "@folder" : "";
}

static void print_value(const struct command *command, const char *flag,
                        const struct setting *setting)
{
    printf("        ['/%s %s']='", command->name, flag);
    for (const char *const *choice = setting->choices; choice && *choice; choice++)
        printf("%s ", *choice);
    printf("%s'\n", setting->choices ? "" : kind_of_path(setting->placeholder));
}

static void print_values(const struct command *command, const enum setting_id *ids)
{
    for (; ids && *ids; ids++) {
        const struct setting *setting = &setting_table[*ids];
        if (setting->type == TYPE_SWITCH)
            continue;
        AUTO_FREE char *flag = string_format("--%s", setting->name);
        print_value(command, flag, setting);
        if (setting->letter)
            print_value(command, (char[]){ '-', setting->letter, '\0' }, setting);
    }
}

static void print_flags(const enum setting_id *ids)
{
    for (; ids && *ids; ids++)
        printf(" --%s", setting_table[*ids].name);
}

void program_print_completion(const struct program *program)
{
    printf("%s\n_complete_%s() {\n    local -A commands=(\n", completion_script, program->name);
    for (const struct command *const *each = program->commands; *each; each++) {
        if (!(*each)->summary)
            continue;
        printf("        ['/%s']='", (*each)->name);
        print_flags((*each)->settings);
        print_flags(command_common_settings);
        puts("'");
    }
    puts("    )\n    local -A values=(");
    for (const struct command *const *each = program->commands; *each; each++) {
        if (!(*each)->summary)
            continue;
        printf("        ['/%s ']='%s'\n", (*each)->name, kind_of_path((*each)->operands));
        print_values(*each, (*each)->settings);
        print_values(*each, command_common_settings);
    }
    printf("    )\n    _runfleet_complete \"$2\"\n}\ncomplete -F _complete_%s %s\n", program->name,
           program->name);
}
