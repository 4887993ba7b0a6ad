/* The reader: the process through which a worker reloads its config. It opens no file and parses
 * nothing. reader_protocol.h says what it does. */
#pragma once

/* Serves the worker until that hangs up. */
int reader_main(void);
