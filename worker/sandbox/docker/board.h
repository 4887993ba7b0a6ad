/* What a helper's slots share: locks, and a list of the engines that they have used. It is a file
 * in memory, so a lock ends with the process that holds it. */
#pragma once

#include "worker/sandbox/docker/inbox.h"

/* Leaves the cause in errno. */
int board_open(void);

/* Each of these waits, and fails with ERR_CANCELLED if the run is stopped meanwhile. */
int board_take_name(int board_fd, const char *name, struct inbox *inbox, struct error *err);
int board_take_place(int board_fd, int64_t places, struct inbox *inbox, struct error *err);
/* For making volumes, and noting engines. */
int board_take_volumes(int board_fd, struct inbox *inbox, struct error *err);

void board_release_volumes(int board_fd);
void board_release_all(int board_fd);

void board_note_engine(int board_fd, const char *url);
void board_list_engines(int board_fd, struct strings *urls);
