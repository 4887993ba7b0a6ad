/* Records with a `for_each` list, on the bound topic. Such a record is a job of the kind JOB_LIST,
 * and each element is a job of its own, so the checks of the guarantees hold for elements too. */
#pragma once

#include "tests/sim/job.h"

/* Adds the record, and after it `count` jobs like `element`. If the record repeats another, it gets
 * the elements of that one instead. Gives the record's job. */
struct job *list_add(struct job record, int count, struct job element);
/* The value of the record, for the caller to free. */
char *list_print(const struct job *list, const char *order);
/* Whether each element is done, or the record has been refused as a whole. */
bool list_is_done(const struct job *list);
/* For each result and audit event of a job. */
void check_parent(const struct job *job, const struct json *record);

void prepare_many_lists(void);
void prepare_list_moves(void);
void verify_list_is_forgotten(void);
void prepare_list_crash(void);
void prepare_lists_throttled(void);
void prepare_list_cancelled(void);
void prepare_deadly_element(void);
