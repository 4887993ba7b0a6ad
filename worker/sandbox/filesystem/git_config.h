/* What Git reads in every sandbox, beneath the run's own configuration. It refuses to commit
 * without a name, and to read a repository that another user owns, as that of a read-only mount is.
 */
#pragma once

#define GIT_CONFIG_TEXT                                                                            \
    "[user]\n\tname = Runfleet\n\temail = run@runfleet.invalid\n"                                  \
    "[safe]\n\tdirectory = *\n"
