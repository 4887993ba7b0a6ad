/* The man page, from the tables of commands and settings. An option that describes one invocation
 * stands with its command; the others, which many commands share, stand once, under SETTINGS. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "shared/base/text.h"
#include "shared/base/version.h"
#include "shared/settings/command.h"

/* So that an option can be searched for and pasted, whatever the formatter makes of - and '. */
static void print_text(const char *text)
{
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                                             : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

static void print_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    puts(after);
}

static void print_setting(const struct setting *setting)
{
    AUTO_FREE char *term = setting_term(setting);
    AUTO_FREE char *description = setting_description(setting);
    print_line(".TP\n\\fB", term, "\\fR");
    print_text(description);
    if (setting->type == TYPE_INTEGER && setting->most < INT64_MAX)
        printf("; from %" PRId64 " to %" PRId64, setting->least, setting->most);
    putchar('\n');
}

/* Marks in `is_used` the settings that it leaves to SETTINGS. */
static void print_options(const enum setting_id *ids, bool *is_used)
{
    AUTO_STRINGS struct strings shared = { 0 };
    for (const enum setting_id *id = ids; id && *id; id++) {
        if (setting_table[*id].flag_only) {
            print_setting(&setting_table[*id]);
        } else {
            is_used[*id] = true;
            strings_add_owned(&shared, string_format("--%s", setting_table[*id].name));
        }
    }
    AUTO_FREE char *names = strings_join(&shared, ", ");
    if (shared.count > 0)
        print_line(".PP\nSettings: ", names, "");
}

static void print_command(const struct program *program, const struct command *command,
                          bool *is_used)
{
    AUTO_FREE char *usage =
        string_format("%s%s%s%s%s", program->name, *command->name ? " " : "", command->name,
                      *command->operands ? " " : "", command->operands);
    print_line(".SS \"", usage, "\"");
    print_line("", command->summary, "");
    print_options(command->settings, is_used);
}

static void print_head(const struct program *program)
{
    AUTO_FREE char *title = string_copy(program->name);
    for (char *at = title; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    print_line(".TH ", title, " 1 \"\" \"Runfleet " RUNFLEET_VERSION "\"");
    puts(".nh\n.ad l\n.SH NAME");
    print_text(program->name);
    print_line(" \\- ", program->summary, "");

    bool needs_command = true;
    for (const struct command *const *command = program->commands; *command; command++)
        needs_command &= *(*command)->name != '\0';
    print_line(".SH SYNOPSIS\n.B ", program->name, "");
    puts(needs_command ? "\\fICOMMAND\\fR [\\fIOPTIONS\\fR]"
                       : "[\\fICOMMAND\\fR] [\\fIOPTIONS\\fR]");
}

static void print_tail(const struct program *program)
{
    printf(".SH \"EXIT STATUS\"\n"
           ".TP\n%d\nSuccess.\n"
           ".TP\n%d\nA run or a check failed.\n"
           ".TP\n%d\nA usage error.\n"
           ".TP\n%d\nKafka or Redis is out of reach.\n",
           EXIT_OK, EXIT_FAILED, EXIT_USAGE, EXIT_UNREACHABLE);
    print_line(".SH \"SEE ALSO\"\n.BR ",
               text_equal(program->name, "runfleet") ? "runfleet-worker" : "runfleet", " (1)");
    puts(".PP\nThe whole manual is in \\fIshare/doc/runfleet\\fR under the prefix of the "
         "installation.");
}

void program_print_manual(const struct program *program)
{
    bool is_used[SETTING_COUNT] = { 0 };
    print_head(program);
    puts(".SH COMMANDS");
    for (const struct command *const *command = program->commands; *command; command++)
        if ((*command)->summary)
            print_command(program, *command, is_used);
    puts(".SH \"OPTIONS OF EVERY COMMAND\"");
    print_options(command_common_settings, is_used);

    print_line(".SH SETTINGS\n", settings_precedence, "");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (is_used[id])
            print_setting(&setting_table[id]);
    print_tail(program);
}
