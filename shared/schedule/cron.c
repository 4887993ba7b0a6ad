#include "shared/schedule/cron.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "shared/base/strings.h"
#include "shared/base/text.h"

#define NAME_LETTERS 3
#define SECOND_SUNDAY 7
#define EXAMPLE "such as \"0 2 * * *\""

static const char *const months[] = { "january",  "february", "march",  "april",     "may",
                                      "june",     "july",     "august", "september", "october",
                                      "november", "december", NULL };
static const char *const weekdays[] = { "sunday",   "monday", "tuesday",  "wednesday",
                                        "thursday", "friday", "saturday", NULL };

static const struct field {
    const char *title;
    int least, most;
    const char *const *names; /* From `least` on. */
} fields[CRON_FIELD_COUNT] = {
    [CRON_SECOND] = { "second", 0, 59, NULL },
    [CRON_MINUTE] = { "minute", 0, 59, NULL },
    [CRON_HOUR] = { "hour", 0, 23, NULL },
    [CRON_DAY] = { "day of the month", 1, 31, NULL },
    [CRON_MONTH] = { "month", 1, 12, months },
    [CRON_WEEKDAY] = { "day of the week", 0, SECOND_SUNDAY, weekdays },
};

static const struct {
    const char *word, *line;
} shorthands[] = {
    { "@hourly", "0 * * * *" },   { "@daily", "0 0 * * *" },   { "@midnight", "0 0 * * *" },
    { "@weekly", "0 0 * * 0" },   { "@monthly", "0 0 1 * *" }, { "@yearly", "0 0 1 1 *" },
    { "@annually", "0 0 1 1 *" },
};

static uint64_t bit(int64_t number)
{
    return UINT64_C(1) << number;
}

static bool matches(const struct cron *cron, enum cron_field field, int64_t value)
{
    return cron->values[field] & bit(value);
}

/* Parsing. */

static bool is_star(const char *text)
{
    return *text == '*' || *text == '?';
}

static bool read_number(const char *text, int least, int most, int *ret_number)
{
    int number = 0;
    const char *at = text;
    for (; isdigit((unsigned char)*at) && number <= most; at++)
        number = number * 10 + (*at - '0');
    *ret_number = number;
    return at > text && *at == '\0' && number >= least && number <= most;
}

static int read_value(const struct field *field, const char *text, int *ret_value,
                      struct error *err)
{
    if (read_number(text, field->least, field->most, ret_value))
        return 0;
    for (int i = 0; field->names && field->names[i]; i++) {
        *ret_value = field->least + i;
        if (strlen(text) >= NAME_LETTERS && strncasecmp(text, field->names[i], strlen(text)) == 0)
            return 0;
    }
    error_record(err, ERR_USAGE, 0, "the %s must be from %d to %d", field->title, field->least,
                 field->most);
    if (field->names)
        error_append(err, " or a name such as %.3s", field->names[1]);
    error_append(err, ", not \"%.40s\"", text);
    return -1;
}

/* Ends `text` at `separator`, and gives what follows that, or NULL. */
static char *cut_at(char *text, char separator)
{
    char *found = strchr(text, separator);
    if (found)
        *found++ = '\0';
    return found;
}

/* An item is a star, a value or a range, and may have a step. This takes `item` apart. */
static int read_item(const struct field *field, char *item, uint64_t *values, struct error *err)
{
    const char *step_text = cut_at(item, '/');
    const char *last_text = cut_at(item, '-');
    int first = field->least, last = field->most, step = 1;
    if (!is_star(item) || item[1] != '\0' || last_text) {
        if (read_value(field, item, &first, err) < 0 ||
            (last_text && read_value(field, last_text, &last, err) < 0))
            return -1;
        if (!last_text && !step_text)
            last = first;
    }
    if (field->names == weekdays && last == 0 && first > 0)
        last = SECOND_SUNDAY;
    if (first > last)
        return error_set(err, ERR_USAGE,
                         "the range %d-%d of the %s runs backwards; write %d-%d,%d-%d", first, last,
                         field->title, first, field->most, field->least, last);

    int longest = field->names == weekdays ? SECOND_SUNDAY : field->most - field->least + 1;
    if (step_text && !read_number(step_text, 1, longest, &step))
        return error_set(err, ERR_USAGE, "a step of the %s must be from 1 to %d, not \"%.40s\"",
                         field->title, longest, step_text);
    for (int value = first; value <= last; value += step)
        *values |= bit(value);
    return 0;
}

static int read_field(const struct field *field, char *text, uint64_t *values, struct error *err)
{
    for (char *rest; text; text = rest) {
        rest = cut_at(text, ',');
        if (read_item(field, text, values, err) < 0)
            return -1;
    }
    return 0;
}

/* Every date falls on every day of the week in some year. */
static bool has_a_date(const struct cron *cron)
{
    static const int days[] = { 0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
    for (int month = 1; month <= fields[CRON_MONTH].most; month++)
        if (matches(cron, CRON_MONTH, month) && cron->values[CRON_DAY] & (bit(days[month] + 1) - 1))
            return true;
    return cron->takes_either_day;
}

/* Whether the word at `index`, where a crontab has its command, looks like one. A short word at the
 * end is more likely a misspelt day of the week. */
static bool is_command(const struct strings *words, size_t index)
{
    const char *word = index < words->count ? words->items[index] : NULL;
    if (!word || isdigit((unsigned char)*word) || is_star(word))
        return false;
    for (const char *const *name = weekdays; *name; name++)
        if (strncasecmp(word, *name, NAME_LETTERS) == 0)
            return false;
    return strlen(word) > NAME_LETTERS || index + 1 < words->count || strchr(word, '/');
}

static int check_no_command(const struct strings *words, struct error *err)
{
    size_t index = words->count > 0 && *words->items[0] == '@' ? 1 : CRON_FIELD_COUNT - 1;
    if (!is_command(words, index))
        return 0;
    return error_set(err, ERR_USAGE,
                     "\"%.40s\" looks like a command, and a schedule takes none in its line; keep "
                     "only the times, and say what to run in `request`",
                     words->items[index]);
}

/* AWS puts a sixth field last, for the year. Read with the second first, such a line would fire far
 * too often, and only its ? gives it away. */
static int check_question_marks(const struct strings *words, struct error *err)
{
    size_t first = CRON_FIELD_COUNT - words->count;
    for (size_t i = first; i < CRON_FIELD_COUNT; i++) {
        if (i == CRON_DAY || i == CRON_WEEKDAY || !strchr(words->items[i - first], '?'))
            continue;
        return error_set(err, ERR_USAGE,
                         "? is only for the two day fields, and here it is the %s; %s",
                         fields[i].title,
                         first > CRON_SECOND ? "write *"
                                             : "six fields start with the second, so if the last "
                                               "is a year, as in AWS, leave it out");
    }
    return 0;
}

static int split_fields(const char *line, struct strings *words, struct error *err)
{
    AUTO_FREE char *spaced = string_copy(line);
    for (char *at = spaced; *at; at++)
        *at = isspace((unsigned char)*at) ? ' ' : *at;
    strings_add_split(words, spaced, ' ');
    if (check_no_command(words, err) < 0)
        return -1;
    if (words->count == 0 || *words->items[0] != '@')
        return 0;
    for (size_t i = 0; words->count == 1 && i < ARRAY_LENGTH(shorthands); i++) {
        if (strcasecmp(words->items[0], shorthands[i].word) == 0) {
            strings_done(words);
            strings_add_split(words, shorthands[i].line, ' ');
            return 0;
        }
    }
    return error_set(
        err, ERR_USAGE,
        "write @hourly, @daily, @weekly, @monthly or @yearly, or five fields " EXAMPLE);
}

int cron_parse(const char *line, struct cron *ret_cron, struct error *err)
{
    AUTO_STRINGS struct strings words = { 0 };
    if (split_fields(line, &words, err) < 0)
        return -1;
    if (words.count != CRON_FIELD_COUNT && words.count != CRON_FIELD_COUNT - 1)
        return error_set(
            err, ERR_USAGE,
            "a line has the five fields minute, hour, day, month and day of the week, " EXAMPLE
            ", or six with the second first; this one has %zu",
            words.count);
    if (check_question_marks(&words, err) < 0)
        return -1;

    size_t first = CRON_FIELD_COUNT - words.count;
    struct cron cron = {
        .values[CRON_SECOND] = first > CRON_SECOND ? bit(0) : 0,
        .takes_either_day =
            !is_star(words.items[CRON_DAY - first]) && !is_star(words.items[CRON_WEEKDAY - first]),
    };
    for (size_t i = first; i < CRON_FIELD_COUNT; i++)
        if (read_field(&fields[i], words.items[i - first], &cron.values[i], err) < 0)
            return -1;
    if (matches(&cron, CRON_WEEKDAY, SECOND_SUNDAY))
        cron.values[CRON_WEEKDAY] |= bit(0);
    if (!has_a_date(&cron))
        return error_set(err, ERR_USAGE,
                         "it would never fire, as none of its months has such a day; change the "
                         "day or the month");
    *ret_cron = cron;
    return 0;
}

/* Matching. */

static bool matches_date(const struct cron *cron, const struct tm *date)
{
    bool day = matches(cron, CRON_DAY, date->tm_mday);
    bool weekday = matches(cron, CRON_WEEKDAY, date->tm_wday);
    return matches(cron, CRON_MONTH, date->tm_mon + 1) &&
           (cron->takes_either_day ? day || weekday : day && weekday);
}

/* Passes over the rest of the largest unit that does not match, until all units do. */
int64_t cron_next(const struct cron *cron, int64_t wall)
{
    for (;;) {
        struct tm time;
        gmtime_r(&(time_t){ wall }, &time);
        int64_t in_hour = time.tm_min * SECONDS_PER_MINUTE + time.tm_sec;
        if (!matches_date(cron, &time))
            wall += SECONDS_PER_DAY - time.tm_hour * SECONDS_PER_HOUR - in_hour;
        else if (!matches(cron, CRON_HOUR, time.tm_hour))
            wall += SECONDS_PER_HOUR - in_hour;
        else if (!matches(cron, CRON_MINUTE, time.tm_min))
            wall += SECONDS_PER_MINUTE - time.tm_sec;
        else if (!matches(cron, CRON_SECOND, time.tm_sec))
            wall++;
        else
            return wall;
    }
}

bool cron_keeps_rhythm(const struct cron *cron, int64_t seconds)
{
    const int64_t minutes = fields[CRON_MINUTE].most + 1;
    for (int64_t minute = 0; minute < minutes; minute++)
        if (matches(cron, CRON_MINUTE, minute) &&
            !matches(cron, CRON_MINUTE, (minute + seconds / SECONDS_PER_MINUTE) % minutes))
            return false;
    return cron->values[CRON_HOUR] == bit(fields[CRON_HOUR].most + 1) - 1;
}
