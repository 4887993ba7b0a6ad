/* All the processes of a run, as its init reaches them: by its PID namespace if it has one, and
 * else as their subreaper. */
#pragma once

/* For an init that has no PID namespace. Leaves the cause in errno. */
int descendants_adopt(void);

/* Without a PID namespace this reaches init's children and their process groups. */
void descendants_signal(int number);

/* Kills and reaps them all. */
void descendants_end(void);
