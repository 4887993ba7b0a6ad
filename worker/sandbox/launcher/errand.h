/* Work in a namespace from which the caller could not come back. */
#pragma once

/* Calls `work` in a child that shares the caller's descriptors but not its memory, and blocks until
 * that has ended. Both return a negative number for a failure, and leave the cause in errno. */
int errand_run(int (*work)(const void *context), const void *context);
