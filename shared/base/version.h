/* The release that both programs report. */
#pragma once

#define RUNFLEET_VERSION "0.1.0"
