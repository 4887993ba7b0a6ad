/* How a worker that has given up root gets its config again.
 *
 *   worker           sends one byte, whose value means nothing
 *   reader           the launcher's small program; stays the user who started the worker
 *     `read-config`  runfleet-worker, started again for a moment; reads and checks the config
 *
 * `read-config` writes a snapshot for the worker, and the grants for the backend, each to a file in
 * memory. The reader hands each file to its addressee. So the worker names no path and no grant: it
 * can only ask for a reading, and tell the backend whether to adopt that reading's grants. */
#pragma once

#define READER_PROCESS_NAME "runfleet-reader"
/* The one variable of the launcher's program when it is to be the reader. */
#define FLAG_READER "--reader"
#define READ_CONFIG_COMMAND "read-config"
#define READ_CONFIG_MS_MAX 120000

enum reader_descriptor {
    READER_WORKER_FD = 3, /* A socket. `read-config` has the snapshot's file here instead. */
    READER_GRANTS_FD,     /* A socket to the backend. `read-config` has the grants' file instead. */
    READER_SETTINGS_FD,   /* A sealed file with the worker's flags and variables. */
    READER_PROGRAM_FD,    /* runfleet-worker as it was at the start, even after an upgrade. */
    READER_OWN_PROGRAM_FD,
};

/* The reader's answer is one of these bytes. */
enum reader_answer {
    READER_HAS_READ = 'r', /* With the snapshot's descriptor. The backend has been sent grants. */
    READER_HAS_FAILED = 'f',
};
