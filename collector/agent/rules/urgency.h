// Tells which events may make a rule fire, before they are merged. Such an event ends the
// merger's wait for a slow process, so this may say yes too often, but never too seldom.
#pragma once

#include "collector/agent/config/config.h"

struct urgency;

struct urgency *urgency_create(void);
void urgency_destroy(struct urgency *urgency); // Accepts NULL.
void urgency_configure(struct urgency *urgency, const struct rule_list *rules);
// The `urgency` of a merger. Any thread.
uint64_t urgency_of(void *urgency, const struct record *record);
