/* The scenario in which operators run failed requests again. */
#pragma once

void prepare_reruns(void);
void verify_reruns(void);
