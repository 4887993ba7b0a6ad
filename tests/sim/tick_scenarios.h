/* The scenarios of schedules. */
#pragma once

void prepare_calm_ticks(void);
void verify_calm_ticks(void);
void prepare_ticker_struck(void);
void verify_no_tick_skipped(void);
void prepare_ticks_in_outage(void);
void verify_latest_made_up(void);
