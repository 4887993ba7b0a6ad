/* The model of Redis. Workers reach it through their own client, over simulated sockets, and it
 * runs their Lua scripts. It has the commands that those use; any other fails the simulation. */
#pragma once

#include "shared/base/buffer.h"
#include "tests/sim/process.h"

/* Its words end in a NUL, which their sizes leave out. */
struct redis_command {
    const struct slice *words;
    size_t count;
};

/* redis_data.c */

/* Adds the reply to `out`, in RESP. */
void redis_execute(struct redis_command command, struct buffer *out);
void resp_add_number(struct buffer *out, char type, int64_t number);
/* A slice without `data` is nil. */
void resp_add_string(struct buffer *out, struct slice text);

/* A field of a hash, or "" if there is none. */
const char *redis_peek(const char *key, const char *field);

struct redis_snapshot;
struct redis_snapshot *redis_take_snapshot(void);
/* Uses the snapshot up. NULL empties the server. */
void redis_restore(struct redis_snapshot *snapshot);
/* Gives the server another run_id. */
void redis_change_identity(void);

/* redis_scripts.c */

/* The commands SCRIPT LOAD, EVAL and EVALSHA. */
void scripts_load(struct redis_command command, struct buffer *out);
void scripts_eval(struct redis_command command, struct buffer *out);
void scripts_eval_sha(struct redis_command command, struct buffer *out);
void scripts_forget(void);

/* redis_sockets.c */

/* Resets the connections of a process, or with NULL all of them. What is on its way is lost. */
void redis_reset_connections(const struct process *process);
/* Until that time, this share of all replies is late, or is lost after its command has run. */
void redis_delay_replies(int percent, int64_t until_us);
void redis_lose_replies(int percent, int64_t until_us);
