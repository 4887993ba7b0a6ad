/* What a topic must be like for its part in a fleet. No I/O happens here. */
#pragma once

#include "shared/kafka/inspector.h"
#include "shared/record/topics.h"
#include "worker/doctor/findings.h"

/* Adds each fault, or else one finding that describes the topic. */
void topic_judge(const char *name, enum topic part, const struct topic_facts *facts,
                 struct findings *findings);
