/* Writing the notes that handover.h reads. */
#pragma once

#include "worker/core/window.h"

/* Gives NULL if the commit offset says all that there is to say. Notes have no more entries than
 * the window, however much has finished behind a slow record. */
struct json *notes_write(struct partition *partition);
