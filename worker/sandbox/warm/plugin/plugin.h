/* What the loader puts into a warm parent, which is `python3 -Iu SCRIPT` like any cold start.
 *
 * The plugin takes over at the audit event that precedes the opening of the script, when the
 * interpreter is ready and has no frame. From there it forks. Each child confines itself, and does
 * for its own script what the interpreter would have done next. */
#pragma once

#include "worker/sandbox/protocol.h"

/* The loader calls it. */
void plugin_start(void);

/* Returns only in a child, which is in a run's PID namespace and has its private socket. */
void fork_server_serve(void);
/* In that child: enters the rest of the run's sandbox, and gives up all privilege. The step's
 * arguments and then its variables lie in one block, which is never freed. */
int fork_server_confine(struct step_spec *ret_step);

/* Notes the parent's layout, and fails if it has threads or is too large. */
int process_info_prepare(struct error *err);
/* Makes the step's arguments and variables the process's, in /proc too. */
void process_info_change(const struct step_spec *step);

/* In the parent, last of all. */
void heap_plug_holes(void);

/* In the parent: runs prepared.py. */
int script_prepare(struct error *err);
/* Is told of each audit event. */
void script_notice(const char *event, void *arguments);
/* Fails for what only a cold start does right, such as a missing script or a zip file. */
int script_open(const struct step_spec *step);
_Noreturn void script_run(void);
