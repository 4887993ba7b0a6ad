/* Faults that are planted in the worker on purpose, to show that the checks catch them. They change
 * only the simulator's copy of the worker: a function is wrapped, or a script is edited on its way
 * into the model of Redis. */
#pragma once

struct plant {
    const char *name;
    const char *caught_as; /* How the failure that it causes begins. */
    /* For a plant in a script: the text, and what takes its place. */
    const char *original, *replacement;
    const char *scenario; /* In which the self-test looks for it. NULL leaves that to the seeds. */
};

/* A name of NULL ends them. */
extern const struct plant plants[];
/* The one in force, or NULL. */
extern const struct plant *plant;

/* Gives a copy for the caller to free. */
char *plant_in_script(const char *source);
